"""tcpdump or dumpcap, capturing an interface into a pipe. Only they need the right to capture."""

import re
import shutil
import signal
import subprocess
from io import BufferedReader, FileIO, TextIOWrapper
from pathlib import Path
from threading import Event, Thread
from typing import IO, Self, cast

from ...schema.errors import InputError
from ..files import pipe_source

_KERNEL_BUFFER_MIB = 64
_STARTED = re.compile(r"listening on |^File: ")
_COUNTS = re.compile(r"\d+ packets? (?:captured|received|dropped)|^Packets ")
# Running totals, in tcpdump's words and in dumpcap's: of the kernel, and of the network card.
_DROPS = (
    re.compile(r"(\d+) packets? dropped by kernel|received/dropped on .*: \d+/(\d+) "),
    re.compile(r"(\d+) packets? dropped by interface|ps_ifdrop:(\d+)"),
)
_REASON_LINES = 2  # dumpcap goes on with a page of advice
_START_WITHIN_S = 20
_INTERFACES = Path("/sys/class/net")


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
        self._said: list[str] = []  # the start of its latest message
        self._settled = Event()  # it is capturing, or has ended
        self._capturing = False
        self._drop_totals = dict.fromkeys(_DROPS, 0)
        self.dropped = 0
        """Frames that the kernel or the card had no room for, as last reported. It never falls."""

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

    @property
    def has_link(self) -> bool:
        """Both programs go on without one. Only Linux says, and not for `any` or a tunnel."""
        try:
            state = (_INTERFACES / self._interface / "operstate").read_text()
        except OSError:
            return True
        return state.strip() not in ("down", "lowerlayerdown")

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
            # Started by root, tcpdump changes its user, and needs further rights for that.
            fix = "run it as an ordinary user with CAP_NET_RAW, as deploy/cpsnet-tap.service does"
        else:
            fix = f"check the interface (`{self.name} -D` lists them) and any filter"
        return InputError(f"{self.name} cannot capture on {self._interface} ({said}); {fix}")

    def _listen(self) -> None:
        with TextIOWrapper(
            BufferedReader(cast(FileIO, self._process.stderr)), errors="replace"
        ) as lines:
            for line in lines:
                self._hear(line.strip())
        self._settled.set()

    def _hear(self, line: str) -> None:
        if _STARTED.search(line):
            self._capturing, self._said = True, []
            self._settled.set()
        elif _COUNTS.search(line):
            self._count_drops(line)
        elif line.startswith(f"{self.name}: "):
            self._said = [line.removeprefix(f"{self.name}: ")]
        elif line and not line.startswith("Capturing on") and len(self._said) < _REASON_LINES:
            self._said.append(line)

    def _count_drops(self, line: str) -> None:
        for pattern, before in self._drop_totals.items():
            if found := pattern.search(line):
                self._drop_totals[pattern] = total = int(found[1] or found[2])
                # The totals wrap at 32 bits, and the card's falls when its driver resets it.
                if (more := (total - before) % (1 << 32)) < 1 << 31:
                    self.dropped += more


def _command(name: str, interface: str, capture_filter: str) -> list[str]:
    common = [name, "-i", interface, "-w", "-"]
    if name == "tcpdump":
        return [*common, "-n", "-U", "-B", str(_KERNEL_BUFFER_MIB << 10), "--", capture_filter]
    return [*common, "-q", "-B", str(_KERNEL_BUFFER_MIB), "-f", capture_filter]
