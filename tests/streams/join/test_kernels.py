"""The shortcuts that make the join fast change nothing that it says."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pkgutil import iter_modules

import numpy as np
from numba.core.dispatcher import Dispatcher

from cpsnet.schema import packets as p
from cpsnet.schema.addresses import IPV4_PREFIX
from cpsnet.schema.limits import MAX_LISTED_VALUES
from cpsnet.schema.messages import Begin, End, PacketBatch
from cpsnet.streams import join
from cpsnet.streams.join import Join, packet_feed
from tests.streams.traffic import content, feature, frames, host, in_order, readings, run

PLC, HMI, ATTACKER = host(1), host(2), host(3)


def flood(start_s, count):
    sources = IPV4_PREFIX + (11 << 24) + np.arange(count)
    seconds = np.linspace(start_s, start_s + 1, count)
    return frames(seconds, ATTACKER, PLC, src_ip_low=sources, tcp_flags=p.SYN, ttl=50)


def test_memory_from_another_run_holds_nothing_of_it():
    def windows():
        return content(run(in_order(frames([1, 2], HMI, PLC), flood(3, 3000)))[0])

    with ThreadPoolExecutor(1) as new_thread:
        expected = new_thread.submit(windows).result()
    run(in_order(frames([1, 2, 3], HMI, PLC), flood(3, 5000)))
    assert windows() == expected


def test_a_conversation_goes_on_being_counted_when_a_flood_fills_its_set():
    polls = frames([1, 2, 8, 9], HMI, PLC, dst_port=[7001, 7002, 7001, 7001])
    (window,), _ = run(in_order(polls, flood(3, 3 * MAX_LISTED_VALUES)))
    assert feature(window, PLC[0], "served_count") == MAX_LISTED_VALUES + 1  # and the flood's last
    assert feature(window, PLC[0], "top-conversation_share") == 3 / (3 * MAX_LISTED_VALUES + 4)


def test_headers_that_recur_with_other_flags_keep_their_own_ports():
    ports, flags = [1000, 1000, 1001, 1002], [p.SYN, p.ACK, p.RST, p.ACK]
    (window,), _ = run(frames([1, 2, 3, 4], HMI, PLC, src_port=ports, tcp_flags=flags))
    assert feature(window, PLC[0], "ports_src_count") == 3


def test_an_arp_request_does_not_hide_the_reply_with_the_same_addresses():
    plc, hmi = ("", PLC[1]), ("", HMI[1])
    arp = frames([1, 2], hmi, plc, traits=p.IS_ARP, operation=[p.ARP_REQUEST, p.ARP_REPLY])
    (window,), _ = run(in_order(arp, frames(3, plc, hmi)))
    assert feature(window, PLC[1], "ips_src_count") == 2


def test_the_order_of_two_zeros_is_moot():
    def windows(values):
        return content(run(frames(1, HMI, PLC), readings([1, 2], "t", values))[0])

    assert windows([0.0, -0.0]) == windows([-0.0, 0.0])


def test_no_kernel_is_compiled_again_after_a_restart(monkeypatch):
    monkeypatch.setattr(packet_feed, "STRETCH_PACKETS", 16)
    first = Join()
    first.on_packets(Begin("packets"))
    first.on_packets(PacketBatch(frames(np.linspace(1, 29, 200), HMI, PLC)))
    assert first.packets.traffic
    run(frames(1, HMI, PLC))
    Join.restore(first.snapshot()).on_packets(End())
    modules = [import_module(f"{join.__name__}.{m.name}") for m in iter_modules(join.__path__)]
    kernels = [v for module in modules for v in vars(module).values() if isinstance(v, Dispatcher)]
    assert kernels
    assert [kernel.__name__ for kernel in kernels if len(kernel.signatures) > 1] == []
