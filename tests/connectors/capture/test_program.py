import socket
import time
from threading import Thread

import pytest

from cpsnet.connectors.capture.program import CaptureProgram
from cpsnet.schema.errors import InputError
from tests.connectors.capture.build import read
from tests.connectors.capture.loopback import require_capture

PROGRAMS = ["tcpdump", "dumpcap"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_frame_is_read_or_counted_as_dropped(name):
    require_capture(name)
    results, sent = [], 3000  # more than the kernel's buffer holds while nobody reads
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        host, port = listener.getsockname()
        with CaptureProgram("lo", f"udp port {port}", name) as program:
            for _ in range(sent):
                listener.sendto(bytes(60_000), (host, port))
            reader = Thread(target=lambda: results.append(read(program.source)))
            reader.start()
            time.sleep(3)
            program.ask_for_drops()
            time.sleep(0.5)
            assert (program.dropped > 0) == (name == "tcpdump")
        reader.join()
    # Loopback shows the kernel each frame twice, and it counts both when it drops them.
    assert 0 < sent - len(results[0].packets) <= program.dropped < 2 * sent


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("interface", "capture_filter"), [("nosuch0", ""), ("lo", "-w nonsense")])
def test_a_wrong_interface_or_filter_gets_the_programs_reason(name, interface, capture_filter):
    require_capture(name)
    with pytest.raises(
        InputError, match=rf"^{name} cannot capture on {interface} \(.*(device|filter)"
    ):
        CaptureProgram(interface, capture_filter, name).__enter__()


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="found no tcpdump or dumpcap"):
        CaptureProgram("lo")
