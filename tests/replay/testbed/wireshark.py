"""An independent reader of the captures that the simulator writes."""

import shutil
import subprocess

import pytest

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")


def complaints(capture):
    """Frames that are malformed or have a bad checksum."""
    wrong = "_ws.malformed or _ws.expert.severity == error or icmp.checksum.status == 0"
    command = ["tshark", "-n", "-r", capture, "-o", "ip.check_checksum:true", "-Y", wrong]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
