"""The 49 attack classes: how each is played, and what it needs of a plant."""

from collections.abc import Callable
from typing import NamedTuple

from .. import frames as f
from ..hosts import Host
from ..plant import WEB_PORTS
from . import break_ins, floods, mirai, scans, spoofing
from .run import Run


class Attack(NamedTuple):
    play: Callable[[Run], None]
    suits: Callable[[Host], bool] = lambda target: True
    on_the_link: bool = False  # it needs MAC addresses, and no router between those involved
    with_partner: bool = False  # the target's broker, master or router is a target too
    sweeps: float = 0  # the chance that it has many targets


def _listens_on(*ports: int) -> Callable[[Host], bool]:
    return lambda target: any(port in target.services for port in ports)


def _is_a(kind: str) -> Callable[[Host], bool]:
    return lambda target: target.kind == kind


_FLOODS = {
    "ack-frag-flood": Attack(floods.fragments(f.TCP)),
    "connect-flood": Attack(floods.mqtt_connects, _is_a("broker")),
    "http-flood": Attack(floods.http),
    "icmp-flood": Attack(floods.icmp),
    "icmp-frag-flood": Attack(floods.fragments(f.ICMP)),
    "mqtt-publish-flood": Attack(floods.mqtt_publishes, _is_a("broker")),
    "push-ack-flood": Attack(floods.segments(f.PSH | f.ACK)),
    "rst-fin-flood": Attack(floods.segments(f.RST | f.FIN)),
    "slowloris": Attack(floods.slowloris, _listens_on(*WEB_PORTS, 554, 1883)),
    "syn-flood": Attack(floods.segments(f.SYN)),
    "synonymousip-flood": Attack(floods.segments(f.SYN, self_addressed=True), on_the_link=True),
    "tcp-flood": Attack(floods.segments(0, 0, 0, f.ACK, f.SYN | f.ACK, f.FIN | f.PSH | f.URG)),
    "udp-flood": Attack(floods.udp),
    "udp-frag-flood": Attack(floods.fragments(f.UDP)),
}
_has_site = _listens_on(*WEB_PORTS)

TABLE = {
    "recon_host-disc-arp-ping": Attack(scans.arp_ping, on_the_link=True, sweeps=0.3),
    "recon_host-disc-tcp-ack-ping": Attack(scans.ack_ping, sweeps=0.3),
    "recon_host-disc-tcp-syn-ping": Attack(scans.syn_ping, sweeps=0.3),
    "recon_host-disc-tcp-syn-stealth": Attack(scans.syn_stealth, sweeps=0.3),
    "recon_host-disc-udp-ping": Attack(scans.udp_ping, sweeps=0.3),
    "recon_os-scan": Attack(scans.os_scan, sweeps=0.3),
    "recon_ping-sweep": Attack(scans.ping_sweep, sweeps=1),
    "recon_port-scan": Attack(scans.port_scan, sweeps=0.3),
    "recon_vuln-scan": Attack(scans.vulnerability_scan, sweeps=0.3),
    **{f"{family}_{name}": flood for family in ("dos", "ddos") for name, flood in _FLOODS.items()},
    "web_backdoor-upload": Attack(break_ins.backdoor_upload, _has_site),
    "web_command-injection": Attack(break_ins.command_injection, _has_site),
    "web_sql-injection": Attack(break_ins.sql_injection, _has_site),
    "web_sql-injection-blind": Attack(break_ins.blind_sql_injection, _has_site),
    "web_xss": Attack(break_ins.cross_site_scripting, _has_site),
    "bruteforce_dictionary-ssh": Attack(break_ins.ssh_dictionary, _listens_on(22)),
    "bruteforce_dictionary-telnet": Attack(break_ins.telnet_dictionary, _listens_on(23)),
    "mitm_arp-spoofing": Attack(spoofing.arp_spoofing, on_the_link=True, with_partner=True),
    "mitm_impersonation": Attack(spoofing.impersonation, _is_a("sensor")),
    "mitm_ip-spoofing": Attack(spoofing.ip_spoofing, on_the_link=True, with_partner=True),
    "malware_mirai-syn-flood": Attack(mirai.syn_flood),
    "malware_mirai-udp-flood": Attack(mirai.udp_flood),
}
