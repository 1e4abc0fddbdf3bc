"""An independent reader of the captures that the simulator writes."""

import subprocess

from tests.connectors.capture.loopback import require


def complaints(capture):
    """Frames that are malformed or have a bad checksum."""
    wrong = "_ws.malformed or _ws.expert.severity == error or icmp.checksum.status == 0"
    command = [require("tshark"), "-n", "-r", capture, "-o", "ip.check_checksum:true", "-Y", wrong]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
