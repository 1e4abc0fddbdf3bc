import os
import socket
from threading import Thread

import pytest

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.capture.program import CaptureProgram
from cpsnet.schema.errors import InputError
from tests.connectors.capture.build import read
from tests.connectors.capture.loopback import require, require_capture, stand_in, wait_until

PROGRAMS = ["tcpdump", "dumpcap"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_frame_is_read_or_counted_as_dropped(name):
    require_capture(name)
    sizes, sent = [], 3000  # more than the kernel's buffer holds while nobody reads

    def read_on():
        for batch in read_captures([program.source]):
            sizes.extend(batch.packets["payload_bytes"].tolist())

    def has_caught_up():
        listener.sendto(b"", (host, port))  # it is read after all that the buffer held
        return 0 in sizes

    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        host, port = listener.getsockname()
        with CaptureProgram("lo", f"udp port {port}", name) as program:
            for _ in range(sent):
                listener.sendto(bytes(60_000), (host, port))
            reader = Thread(target=read_on)
            reader.start()
            wait_until(has_caught_up)
            program.ask_for_drops()
            if name == "tcpdump":  # dumpcap tells only when it ends
                wait_until(lambda: program.dropped)
        reader.join()
    # Loopback shows the kernel each frame twice, and it counts both when it drops them.
    assert 0 < sent - sizes.count(60_000) <= program.dropped < 2 * sent


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("interface", "capture_filter"), [("nosuch0", ""), ("lo", "-w nonsense")])
def test_a_wrong_interface_or_filter_gets_the_programs_reason(name, interface, capture_filter):
    require_capture(name)
    with pytest.raises(
        InputError, match=rf"^{name} cannot capture on {interface} \(.*(device|filter)"
    ):
        CaptureProgram(interface, capture_filter, name).__enter__()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_without_the_right_to_capture_is_told_which_it_needs(name, tmp_path, monkeypatch):
    without = "--bounding-set=-all --inh-caps=-all" if os.geteuid() == 0 else "--no-new-privs"
    script = f'exec {require("setpriv")} {without} --ambient-caps=-all {require(name)} "$@"'
    stand_in(name, script, tmp_path, monkeypatch)
    with pytest.raises(InputError, match=r"have permission.*ordinary user with CAP_NET_RAW"):
        CaptureProgram("lo", "less 1", name).__enter__()


def test_what_a_program_said_as_it_began_is_not_given_as_why_it_ended(tmp_path, monkeypatch):
    said = "tcpdump: data link type LINUX_SLL2\ntcpdump: listening on any"
    stand_in("tcpdump", f'echo "{said}" >&2; exit 3', tmp_path, monkeypatch)
    with CaptureProgram("any") as program:
        read(program.source)
    assert "(exit status 3)" in str(program.failure())


LISTENING = "tcpdump: listening on eth1\n"
SO_FAR = "tcpdump: 9 packets captured, 9 packets received by filter, {} packets dropped by kernel"


@pytest.mark.parametrize(
    ("name", "said", "dropped"),
    [
        ("tcpdump", LISTENING + SO_FAR.format(5) + ", 1 packet dropped by interface", 6),
        ("tcpdump", LISTENING + "5 packets dropped by kernel\n2 packets dropped by interface", 7),
        (
            "tcpdump",
            LISTENING + "\n".join(map(SO_FAR.format, (2 * 10**9, 4 * 10**9, 5))),
            2**32 + 5,  # libpcap's counts wrap
        ),
        (
            "tcpdump",
            LISTENING + "\n".join(f"{n} packets dropped by interface" for n in (3, 2**32 - 9)),
            3,  # the driver has reset its counters
        ),
        (
            "dumpcap",
            "File: -\nPackets received/dropped on interface 'eth1': 9/6 "
            "(pcap:5/dumpcap:1/flushed:0/ps_ifdrop:2) (60.0%)",
            8,
        ),
    ],
)
def test_drops_in_the_kernel_and_the_card_add_up(name, said, dropped, tmp_path, monkeypatch):
    stand_in(name, f'echo "{said}" >&2', tmp_path, monkeypatch)
    with CaptureProgram("eth1", name=name) as program:
        read(program.source)
    assert program.dropped == dropped


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="found no tcpdump or dumpcap"):
        CaptureProgram("lo")


@pytest.mark.parametrize("state", ["up", "unknown", "down", "lowerlayerdown", None])
def test_an_interface_has_a_link_unless_the_kernel_says_not(state, tmp_path, monkeypatch):
    stand_in("tcpdump", "", tmp_path, monkeypatch)
    monkeypatch.setattr("cpsnet.connectors.capture.program._INTERFACES", tmp_path)
    if state:
        (tmp_path / "eth1").mkdir()
        (tmp_path / "eth1/operstate").write_text(f"{state}\n")
    assert CaptureProgram("eth1").has_link == (state in ("up", "unknown", None))
