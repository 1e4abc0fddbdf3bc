import struct

import pytest

from cpsnet.schema.addresses import ip_text, mac_text
from cpsnet.schema.packets import HAS_IP, HAS_TCP
from tests.connectors.capture.build import SENSOR, SENSOR_MAC, ethernet, ipv6, mac, pcap, read
from tests.connectors.capture.samples import (
    DATAGRAM,
    FRAME,
    OTHERS,
    SEGMENT,
    TUNNELLED,
    WRAPPED,
    gre,
    mirrored,
)


def decoded(frame, link=1, **options):
    (packet,) = read(pcap([frame], link, **options)).packets
    return dict(zip(packet.dtype.names, packet.tolist(), strict=True))


@pytest.mark.parametrize("form", WRAPPED)
def test_tags_and_labels_change_only_the_frames_length(form):
    assert decoded(WRAPPED[form]) == decoded(FRAME) | {"frame_bytes": len(WRAPPED[form])}


@pytest.mark.parametrize("form", TUNNELLED)
def test_a_mirrored_frame_reads_as_if_it_were_captured_directly(form):
    assert decoded(TUNNELLED[form]) == decoded(FRAME)


@pytest.mark.parametrize(
    ("link", "header", "sender"),
    [
        (0, b"\2\0\0\0", ""),
        (108, b"\0\0\0\2", ""),
        (101, b"", ""),
        (228, b"", ""),
        (113, struct.pack("!HHH8sH", 0, 1, 6, mac(SENSOR_MAC), 0x0800), SENSOR_MAC),
        (113, struct.pack("!HHH8sH", 0, 512, 0, b"leftover", 0x0800), ""),
        (276, struct.pack("!HxxIHBB8s", 0x0800, 1, 1, 0, 6, mac(SENSOR_MAC)), SENSOR_MAC),
    ],
)
def test_other_links_give_the_same_datagram_and_what_mac_they_have(link, header, sender):
    packet = decoded(header + DATAGRAM, link)
    assert mac_text(packet["src_mac"]) == sender
    link_fields = {
        "src_mac": packet["src_mac"],
        "dst_mac": 0,
        "frame_bytes": len(header + DATAGRAM),
    }
    assert packet == decoded(FRAME) | link_fields


def test_lengths_come_from_the_headers_when_the_snap_length_is_short():
    assert decoded(OTHERS["offloaded"], snap=54) == decoded(OTHERS["offloaded"])
    assert decoded(OTHERS["offloaded"])["payload_bytes"] == 3000
    assert decoded(ethernet(ipv6(SEGMENT, length=0), 0x86DD))["payload_bytes"] == 8


def test_a_frame_cut_anywhere_keeps_the_headers_before_the_cut():
    for snap in range(14, len(FRAME)):
        packet = decoded(FRAME, snap=snap)
        assert mac_text(packet["src_mac"]) == SENSOR_MAC
        assert bool(packet["traits"] & HAS_IP) == (snap >= 34)
        assert bool(packet["traits"] & HAS_TCP) == (snap >= 50)


def test_a_frame_shorter_than_its_link_header_is_counted_as_malformed():
    packets, _, tally = read(pcap([b"", FRAME, FRAME[:13]]))
    assert (len(packets), tally.packets, tally.set_aside) == (1, 2, {"malformed": 2})


def test_a_tunnel_with_nothing_readable_inside_counts_for_its_endpoints():
    packet = decoded(mirrored(gre(0x0800, b"\xff" * 30)))
    assert (ip_text(0, packet["src_ip_low"]), packet["ip_protocol"]) == ("192.0.2.1", 47)


def test_tunnels_are_opened_only_so_deep():
    frame, senders = FRAME, []
    for _ in range(5):
        frame = mirrored(gre(0x6558, frame))
        senders.append(ip_text(0, decoded(frame)["src_ip_low"]))
    assert senders == [SENSOR] * 4 + ["192.0.2.1"]
