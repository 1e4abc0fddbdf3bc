"""What tests need of the machine: programs, the right to capture, and a Mosquitto broker."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from cpsnet.connectors.capture.program import CaptureProgram
from cpsnet.schema.errors import InputError
from tests.servers.local import free_port


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or unavailable(
        f"{program} is missing"
    )


def require_capture(name="tcpdump"):
    try:
        with CaptureProgram("lo", "less 1", name):
            pass
    except InputError as error:
        unavailable(str(error))


def stand_in(name, script, folder, monkeypatch):
    """Puts a Bash script ahead of the program of that name."""
    (folder / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@contextmanager
def mosquitto(folder):
    """Gives its port, which is not the standard one."""
    port = free_port()
    (config := folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\n"
    )
    with subprocess.Popen([require("mosquitto"), "-c", config], stderr=subprocess.PIPE) as broker:
        try:
            assert any(b"running" in line for line in broker.stderr)
            yield port
        finally:
            broker.terminate()


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
