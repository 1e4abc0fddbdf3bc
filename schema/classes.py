"""The 8 families and 50 classes of DataSense (Firouzi et al., 2025), and ground truth."""

import re
from typing import Literal

from msgspec import Struct

BENIGN = "benign"
UNKNOWN = "unknown"

Part = Literal["target", "attacker", "relay"]
"""A device's part in an attack. A target's outranks the others."""

_FLOODS = (
    "ack-frag-flood",
    "connect-flood",
    "http-flood",
    "icmp-flood",
    "icmp-frag-flood",
    "mqtt-publish-flood",
    "push-ack-flood",
    "rst-fin-flood",
    "slowloris",
    "syn-flood",
    "synonymousip-flood",
    "tcp-flood",
    "udp-flood",
    "udp-frag-flood",
)
ATTACKS = {
    "recon": (
        "host-disc-arp-ping",
        "host-disc-tcp-ack-ping",
        "host-disc-tcp-syn-ping",
        "host-disc-tcp-syn-stealth",
        "host-disc-udp-ping",
        "os-scan",
        "ping-sweep",
        "port-scan",
        "vuln-scan",
    ),
    "dos": _FLOODS,
    "ddos": _FLOODS,
    "web": ("backdoor-upload", "command-injection", "sql-injection", "sql-injection-blind", "xss"),
    "bruteforce": ("dictionary-ssh", "dictionary-telnet"),
    "mitm": ("arp-spoofing", "impersonation", "ip-spoofing"),
    "malware": ("mirai-syn-flood", "mirai-udp-flood"),
}
FAMILIES = (BENIGN, *ATTACKS)
CLASSES = (BENIGN, *(f"{family}_{name}" for family, names in ATTACKS.items() for name in names))


def family_of(class_name: str) -> str:
    return class_name.partition("_")[0]


def class_of(family: str, attack_name: str) -> str:
    """DataSense names some attacks with their port, which is no part of the class."""
    if family == BENIGN:
        return BENIGN
    return f"{family}_{re.sub(r'-port-[0-9]+$', '', attack_name)}"


class Label(Struct, frozen=True):
    """One device's part in one attack. It travels beside the features, never among them."""

    device: str  # its name, MAC address or IP address
    class_name: str
    start_ns: int
    end_ns: int
    part: Part = "target"
    capture: str = ""  # DataSense's `label_full`
