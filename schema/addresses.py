"""Addresses as the integers that kernels hold, and as the text that people read.

A MAC address is 48 bits. An IP address is two signed 64-bit words, with IPv4 mapped into
`::ffff:0:0/96`. Zero means that there is none.
"""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

IPV4_PREFIX = 0xFFFF << 32
BROADCAST_MAC = (1 << 48) - 1
GROUP_MAC_BIT = 1 << 40


def mac_text(mac: int) -> str:
    """Lower case with colons, as DataSense and Wireshark write it; empty for none."""
    return int(mac).to_bytes(6).hex(":") if mac else ""


def ecs_mac(text: str) -> str:
    """As the Elastic Common Schema writes it."""
    return text.upper().replace(":", "-")


def mac_number(text: str) -> int:
    """The inverse of `mac_text`."""
    return int(text.replace(":", ""), 16) if text else 0


@lru_cache(maxsize=1 << 16)
def ip_text(high: int, low: int) -> str:
    if not high and not low:
        return ""
    address = IPv6Address(b"".join(int(word).to_bytes(8, signed=True) for word in (high, low)))
    return str(address.ipv4_mapped or address)


@lru_cache(maxsize=1 << 16)
def ip_words(address: str | IPv4Address | IPv6Address) -> tuple[int, int]:
    """The inverse of `ip_text`."""
    if address == "":
        return 0, 0
    packed = ip_address(address).packed
    if len(packed) == 4:
        return 0, IPV4_PREFIX | int.from_bytes(packed)
    return int.from_bytes(packed[:8], signed=True), int.from_bytes(packed[8:], signed=True)
