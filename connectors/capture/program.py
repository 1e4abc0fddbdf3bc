"""tcpdump or dumpcap, capturing an interface into a pipe. Only they need the right to capture."""

import re
import shutil
import signal
import subprocess
from collections import deque
from io import BufferedReader, FileIO, TextIOWrapper
from threading import Event, Thread
from typing import IO, Self, cast

from ...schema.errors import InputError
from ..files import pipe_source

_KERNEL_BUFFER_MIB = 64
_STARTED = re.compile(r"listening on |^File: ")
_DROPPED = re.compile(r"(\d+) packets? dropped by kernel|received/dropped on .*: \d+/(\d+) ")
_START_WITHIN_S = 20


class CaptureProgram:
    """Is capturing once it has been entered, or raises with the program's own explanation."""

    def __init__(self, interface: str, capture_filter: str = "", name: str | None = None) -> None:
        # tcpdump comes first, because dumpcap tells what it dropped only when it ends.
        names = [name] if name else ["tcpdump", "dumpcap"]
        found = next(filter(shutil.which, names), None)
        if found is None:
            raise InputError(
                f"found no {' or '.join(names)} to capture with; install it, "
                "or pipe a capture into `cpsnet tap -`"
            )
        self.name, self._interface = found, interface
        self._command = _command(found, interface, capture_filter)
        self._said: deque[str] = deque(maxlen=4)
        self._settled = Event()  # it is capturing, or has ended
        self._capturing = False
        self.dropped = 0
        """Frames that the kernel had no room for, as of the program's last report."""

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            self._command,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C reaches us, and we stop it in good order
        )
        self.source = pipe_source(cast(IO[bytes], self._process.stdout), self.name)
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()
        self._settled.wait(_START_WITHIN_S)
        if not self._capturing:
            self.stop()
            raise self.failure()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def ask_for_drops(self) -> None:
        """`dropped` changes a moment later."""
        if self.name == "tcpdump":
            self._process.send_signal(signal.SIGUSR1)

    def stop(self) -> None:
        """The pipe then ends, and `dropped` is final."""
        self._process.terminate()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:  # it is stuck on a pipe that nobody reads
            self._process.kill()
            self._process.wait()
        self._listener.join(1)

    def failure(self) -> InputError:
        said = " ".join(self._said).rstrip(".") or f"exit status {self._process.returncode}"
        if "permi" in said.lower():
            fix = "give it CAP_NET_RAW, as deploy/cpsnet-tap.service does"
        else:
            fix = f"check the interface (`{self.name} -D` lists them) and any filter"
        return InputError(f"{self.name} cannot capture on {self._interface} ({said}); {fix}")

    def _listen(self) -> None:
        with TextIOWrapper(
            BufferedReader(cast(FileIO, self._process.stderr)), errors="replace"
        ) as lines:
            for line in lines:
                if dropped := _DROPPED.search(line):
                    self.dropped = int(dropped[1] or dropped[2])
                elif _STARTED.search(line):
                    self._capturing = True
                    self._settled.set()
                elif line.strip() and not re.match(r"\d+ packets? |Packets |Capturing on", line):
                    self._said.append(line.strip().removeprefix(f"{self.name}: "))
        self._settled.set()


def _command(name: str, interface: str, capture_filter: str) -> list[str]:
    common = [name, "-i", interface, "-w", "-"]
    if name == "tcpdump":
        return [*common, "-n", "-U", "-B", str(_KERNEL_BUFFER_MIB << 10), "--", capture_filter]
    return [*common, "-q", "-B", str(_KERNEL_BUFFER_MIB), "-f", capture_filter]
