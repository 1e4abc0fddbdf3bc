"""Named sets of features, and the files of them that `cpsnet select` writes."""

from collections.abc import Collection
from pathlib import Path

from ..schema.errors import InputError
from ..schema.limits import MAX_RECORD_BYTES
from .encoding import CATALOGUE, MODEL_FEATURES

# Tables 6 and 7 of the DataSense paper, less the lists of IP and MAC addresses, which name the
# attacker. The other lists become the commonest type and a count of ports. Time delta and packet
# size, which give away the capture rig, become the packet interval and the IP length.
_BINARY = (
    *("log_messages_count", "log_top-type", "network_fragmented-packets", "network_ip-flags_max"),
    *("network_tcp-flags-psh_count", "network_ips_all_count", "network_packets_all_count"),
    *("network_ports_all_count", "network_interval-packets", "network_ttl_avg"),
)
_MULTICLASS = (
    *_BINARY,
    *("log_data-ranges_avg", "network_ip-length_std_deviation"),
    *("network_protocols_all_count", "network_window-size_avg"),
)
FEATURE_PRESETS = {
    "datasense-12": _BINARY,
    "datasense-17": _MULTICLASS,
    "released": tuple(each.name for each in CATALOGUE if each.released and each.for_models),
}


def read_feature_list(choice: str, known: Collection[str] = MODEL_FEATURES) -> tuple[str, ...]:
    """The features that `choice` means: "all", a preset, or a file with a name on each line."""
    if choice == "all":
        return tuple(known)
    names = FEATURE_PRESETS.get(choice) or _read(Path(choice))
    if strange := [name for name in names if name not in known]:
        raise InputError(
            f"{choice}: {strange[0][:60]!r} is no feature that models read from these inputs; "
            "give a list that `cpsnet select` wrote for the same kind of data"
        )
    return names


def _read(path: Path) -> tuple[str, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file, and none of all, {', '.join(FEATURE_PRESETS)}")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(MAX_RECORD_BYTES).splitlines()
    names = tuple(dict.fromkeys(filter(None, map(str.strip, lines))))
    if not names:
        raise InputError(f"{path} lists no features; write one name on each line")
    return names
