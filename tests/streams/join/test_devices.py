import numpy as np

from cpsnet.schema import packets as p
from cpsnet.schema.addresses import IPV4_PREFIX
from cpsnet.schema.inventory import InventoryEntry
from cpsnet.schema.limits import MAX_DEVICES
from cpsnet.schema.readings import READING, Channel, Readings
from cpsnet.schema.windows import Suspect
from tests.streams.traffic import (
    BROADCAST,
    arp_reply,
    at,
    feature,
    frames,
    host,
    in_order,
    merged,
    names,
    readings,
    run,
)

PLC, HMI, ROUTER, INTRUDER = host(1), host(2), host(3), host(4)


def polling(until_s):
    seconds = np.arange(0, until_s, 2.0)
    return in_order(frames(seconds, HMI, PLC), frames(seconds + 0.1, PLC, HMI))


def test_a_new_lease_is_the_same_device():
    moved = (HMI[0], "10.0.0.77")
    windows, _ = run(in_order(polling(15), frames(np.arange(16, 40), moved, PLC)))
    assert names(windows[-1]) == [PLC[0], HMI[0]]
    assert [windows[0].devices[1].ip, windows[-1].devices[1].ip] == [HMI[1], moved[1]]
    assert not any(window.suspects for window in windows)


def test_private_hosts_behind_a_router_stay_apart_and_the_internet_does_not():
    remote = [(ROUTER[0], ip) for ip in ("172.16.0.5", "172.16.0.6", "198.51.100.1")]
    packets = in_order(
        frames([0], PLC, remote[0]), *(frames([1, 2], each, PLC, ttl=63) for each in remote)
    )
    (window,), _ = run(packets)
    assert names(window) == [PLC[0], ROUTER[0], "172.16.0.5", "172.16.0.6"]
    assert [feature(window, name, "packets_all_count") for name in names(window)] == [7, 7, 3, 2]


def test_a_link_without_macs_names_devices_by_address():
    plc, hmi, nobody = ("", PLC[1]), ("", HMI[1]), ("", "10.0.0.99")
    packets = in_order(frames([0], hmi, plc), frames([1], plc, hmi), frames([2], hmi, nobody))
    (window,), _ = run(packets)
    assert names(window) == [PLC[1], HMI[1]]
    assert feature(window, PLC[1], "packets_all_count") == 2


def test_inventory_entries_match_by_mac_address_or_range():
    inventory = (
        InventoryEntry("plc", macs=(PLC[0],)),
        InventoryEntry("hmi", networks=(HMI[1],)),
        InventoryEntry("office", networks=("172.16.0.0/16",)),
        InventoryEntry("spare", macs=(host(9)[0],)),
    )
    office = [frames([3], (ROUTER[0], f"172.16.{n}.1"), PLC, ttl=127) for n in range(3)]
    (window,), _ = run(in_order(polling(10), *office), inventory=inventory)
    assert names(window) == ["plc", "hmi", "office", "spare", ROUTER[0]]
    assert [feature(window, name, "packets_src_count") for name in names(window)] == [5, 5, 3, 0, 3]


def test_arp_spoofing_marks_victim_forger_and_deceived():
    spoofed = arp_reply([12, 14], (INTRUDER[0], PLC[1]), HMI)
    _, window = run(in_order(polling(20), spoofed))[0]
    assert feature(window, PLC[0], "impersonated_count") == 2
    assert feature(window, INTRUDER[0], "forged_src_count") == 2
    assert feature(window, HMI[0], "forged_dst_count") == 2
    assert window.suspects == [Suspect(0, 2)]


def test_a_flood_of_forged_addresses_makes_no_devices():
    rng = np.random.default_rng(1)
    size = 600_000
    flood = frames(np.linspace(10, 69, size), INTRUDER, PLC, tcp_flags=p.SYN, ttl=63)
    flood["src_mac"] = rng.integers(1, 1 << 40, size)
    flood["src_ip_low"] = IPV4_PREFIX | 0x0A000000 | rng.integers(1 << 16, 1 << 24, size)
    windows, tally = run(in_order(polling(70), flood))
    assert len(windows[-1].devices) < 20
    assert sum(feature(window, PLC[0], "opens_dst_count") for window in windows) == size
    assert not tally.set_aside


def crowd(size, windows):
    packets = frames(np.repeat(np.arange(windows) * 10.0, size), HMI, BROADCAST)
    numbers = np.tile(np.arange(size), windows)
    packets["src_mac"], packets["src_ip_low"] = (
        0x020000000001 + numbers,
        IPV4_PREFIX | 0x0A010000 + numbers,
    )
    return packets


def test_a_crowd_becomes_devices_once_it_keeps_talking():
    windows, tally = run(crowd(1000, 8))
    sizes = [len(window.devices) for window in windows]
    assert sizes[:2] == [0, 0] and sizes[2] > 980 and sizes[-1] == 1000
    assert tally.set_aside == {"unknown device": 8000 - sum(sizes)}


def test_devices_past_the_limit_share_one_row():
    *_, last = run(crowd(MAX_DEVICES + 50, 14))[0]
    assert len(last.devices) == MAX_DEVICES + 1
    assert feature(last, "overflow", "packets_src_count") == 50


def test_discovered_devices_expire_after_seven_idle_days():
    day_s = 86_400
    later = [frames(days * day_s + np.arange(9), HMI, BROADCAST) for days in (6, 8)]
    windows, _ = run(in_order(polling(10), *later))
    assert [names(window) for window in windows[1:]] == [[PLC[0], HMI[0]], [HMI[0]]]


def test_a_topic_belongs_to_its_only_publisher_and_a_shared_one_to_itself():
    publishes = merged(
        readings([0.1], "own", publisher=PLC),
        readings([0.1], "shared", publisher=PLC),
        readings([2], "shared", publisher=HMI),
    )
    logged = merged(readings([1], "own"), readings([1, 2], "shared"), readings([3], "unseen"))
    (window,), _ = run(polling(10), logged, publishes=publishes)
    counts = {name: feature(window, name, "log_messages_count") for name in names(window)}
    assert counts == {PLC[0]: 1, HMI[0]: 0, "shared": 2, "unseen": 1}
    assert not window.suspects


def test_publishing_on_a_settled_topic_is_an_intrusion():
    own = readings(np.arange(0, 50, 2) + 0.1, "own", publisher=PLC)
    *_, last = run(polling(50), publishes=merged(own, readings([42, 44], "own", publisher=HMI)))[0]
    assert feature(last, PLC[0], "topic-intrusions_count") == 2
    assert last.suspects == [Suspect(0, 1)]


def test_a_flood_of_topics_makes_no_devices():
    size = 30_000
    rows = np.zeros(size, READING)
    rows["time_ns"], rows["channel"] = at(np.linspace(0, 29, size)), np.arange(size)
    windows, tally = run(polling(30), Readings([Channel(f"t/{n}") for n in range(size)], rows))
    assert len(windows[-1].devices) == 2
    assert tally.set_aside == {"unknown device": size}
