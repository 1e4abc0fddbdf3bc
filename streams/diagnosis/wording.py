"""What an incident says: its sentence, severity, ATT&CK technique and Wireshark filter."""

from collections.abc import Sequence
from functools import cache

from ...schema.addresses import ip_text, ip_words, mac_number, mac_text
from ...schema.documents import Level, Reference, Threat
from ...schema.limits import MAX_DEVICES, SECOND_NS, WINDOW_NS
from ...schema.phrases import number_text, span_text
from ...schema.protocols import PORT_CLASSES, PortClass
from ...schema.windows import Device
from .cases import Case
from .findings import SENSOR_CAUSES, Cause

_DEEDS = {
    "recon": "is scanning",
    "dos": "is flooding",
    "ddos": "is flooding",
    "web": "is attacking the web server of",
    "bruteforce": "is guessing passwords on",
    "mitm": "is intercepting or forging the traffic of",
    "malware": "is behaving like part of a botnet and attacking",
    "unknown": "is attacking",
    Cause.TRAFFIC: "is exchanging unusual traffic with",
}
_ORDEALS = {
    "recon": "being scanned",
    "dos": "being flooded",
    "ddos": "being flooded",
    "web": "under a web attack",
    "bruteforce": "the target of password guessing",
    "mitm": "having traffic intercepted or forged",
    "malware": "caught up in botnet malware's traffic",
    "unknown": "under attack",
    Cause.TRAFFIC: "seeing unusual traffic",
    Cause.RANGE: "reporting values far outside the usual range",
    Cause.FROZEN: "stuck on one value",
    Cause.SILENT: "no longer reporting",
    Cause.NEW_DEVICE: "new on the network",
}
_NOTICES: dict[str, str] = {
    Cause.PACKET_FEED: "No packets are arriving from the tap, so network attacks cannot be seen.",
    Cause.READING_FEED: "No sensor readings are arriving, so the plant's values are not checked.",
    Cause.OVERFLOW: f"The site has more than {MAX_DEVICES:,} devices; the rest are watched as one.",
}
_PROTOCOLS = {
    "modbus": "Modbus",
    "s7comm": "S7",
    "dnp3": "DNP3",
    "enip": "EtherNet/IP",
    "iec60870_104": "IEC 104",
    "opcua": "OPC UA",
    "bacnet": "BACnet",
}
_TITLES = {
    "bruteforce_dictionary-ssh": "SSH dictionary attack",
    "bruteforce_dictionary-telnet": "Telnet dictionary attack",
    "recon_host-disc-arp-ping": "ARP scan",
    "recon_host-disc-tcp-ack-ping": "TCP ACK ping scan",
    "recon_host-disc-tcp-syn-ping": "TCP SYN ping scan",
    "recon_host-disc-tcp-syn-stealth": "stealth SYN scan",
    "recon_host-disc-udp-ping": "UDP ping scan",
    "web_sql-injection-blind": "blind SQL injection",
    "web_xss": "cross-site scripting",
}
"""Where the words of the class would not read as a name."""
_ACRONYMS = "ack arp fin http icmp ip mqtt os rst sql syn tcp udp"
_WORDS = {word: word.upper() for word in _ACRONYMS.split()} | {
    "connect": "MQTT connect",
    "frag": "fragment",
    "mirai": "Mirai",
    "vuln": "vulnerability",
    "push": "PSH",
    "slowloris": "Slowloris",
    "synonymousip": "same-address",
}
_LEVELS: dict[str, Level] = {
    **dict.fromkeys(("dos", "ddos", "web", "bruteforce", "unknown"), "high"),
    **dict.fromkeys((Cause.CONTROL_CLIENT, Cause.PACKET_FEED), "high"),
    **dict.fromkeys(("mitm", "malware"), "critical"),
    **dict.fromkeys((Cause.NEW_DEVICE, Cause.GAP), "low"),
}

# ATT&CK for ICS 18.1. The pairing with causes and classes is model-labelled.
_DISCOVERY, _INHIBIT = ("TA0102", "Discovery"), ("TA0107", "Inhibit Response Function")
_ACCESS, _LATERAL = ("TA0108", "Initial Access"), ("TA0109", "Lateral Movement")
_IMPAIR = ("TA0106", "Impair Process Control")
_DENIAL = ("T0814", "Denial of Service", _INHIBIT)
_FINGERPRINTING = ("T0888", "Remote System Information Discovery", _DISCOVERY)
_TECHNIQUES = {
    "recon": [("T0846", "Remote System Discovery", _DISCOVERY)],
    "recon_os-scan": [_FINGERPRINTING],
    "recon_vuln-scan": [_FINGERPRINTING],
    "dos": [_DENIAL],
    "ddos": [_DENIAL],
    "web": [("T0819", "Exploit Public-Facing Application", _ACCESS)],
    "bruteforce": [("T0812", "Default Credentials", _LATERAL)],
    "mitm": [("T0830", "Adversary-in-the-Middle", ("TA0100", "Collection"))],
    "mitm_impersonation": [("T0856", "Spoof Reporting Message", _IMPAIR)],
    "malware": [("T0867", "Lateral Tool Transfer", _LATERAL), _DENIAL],
    Cause.CONTROL_CLIENT: [("T0855", "Unauthorized Command Message", _IMPAIR)],
}
_MOST_FILTERED = 64
_LONGEST_NAME = 80


def level(case: Case) -> Level:
    return "medium" if _in_doubt(case) else _LEVELS.get(case.cause, "medium")


@cache
def threat(cause: str, label: str | None) -> Threat | None:
    if not (techniques := _TECHNIQUES.get(label or cause) or _TECHNIQUES.get(cause)):
        return None
    tactics = _reference("tactics", [technique[2] for technique in techniques])
    return Threat("MITRE ATT&CK for ICS", tactics, _reference("techniques", techniques))


def message(case: Case, targets: Sequence[Device], sources: Sequence[Device]) -> str:
    """One sentence for a shift supervisor."""
    cause = case.cause
    if cause in _NOTICES:
        return _NOTICES[cause]
    if cause == Cause.GAP:
        jump_s = case.clues[0].evidence.seen
        if jump_s < 0:
            return f"The data's clock went back by {span_text(-jump_s)}."
        return f"There is no data for {span_text(jump_s)}, so that time was not watched."
    if cause == Cause.CONTROL_CLIENT:
        control = (t for t in case.conversations if PORT_CLASSES[t.port] == PortClass.CONTROL)
        protocol = next((_PROTOCOLS.get(t.protocol, t.protocol) for t in control), "control")
        return (
            f"{_names(sources) or 'A stranger'} sent {protocol} requests to "
            f"{_names(targets) or 'a controller'}, which {'have' if len(targets) > 1 else 'has'} "
            f"not had {'those clients' if len(sources) > 1 else 'that client'} before."
        )
    title, detail = _title(case), _detail(case, targets or sources)
    if sources and cause in _DEEDS:
        deed = _DEEDS[cause] if len(sources) == 1 else _DEEDS[cause].replace("is", "are", 1)
        return f"{title}{_names(sources)} {deed} {_names(targets) or 'other hosts'}{detail}."
    subjects = targets or sources
    verb = "is" if len(subjects) == 1 else "are"
    return f"{title}{_names(subjects)} {verb} {_ORDEALS[cause]}{detail}."


def wireshark_filter(case: Case, targets: Sequence[Device], sources: Sequence[Device]) -> str:
    """Built from parsed addresses and numbers alone, so no text from the network gets in."""
    start_s, end_s = case.start_ns // SECOND_NS, case.end_ns // SECOND_NS
    if case.cause in SENSOR_CAUSES:
        start_s -= 6 * WINDOW_NS // SECOND_NS
    clauses = [f"frame.time_epoch >= {max(start_s, 0)}", f"frame.time_epoch < {max(end_s, 0)}"]
    # A scanner's packets are of interest whoever got them, and a forger's may bear any address.
    if case.cause == "mitm" or (sources and (case.cause == "recon" or not targets)):
        sides = [[*sources, *targets] if case.cause == "mitm" and not sources else sources]
    else:
        sides = [targets] if case.forged else [targets, sources]
    for side in sides:
        if 0 < len(side) <= _MOST_FILTERED and (terms := _address_terms(side)):
            clauses.append(terms[0] if len(terms) == 1 else f"({' || '.join(terms)})")
    return " && ".join(clauses)


def _address_terms(devices: Sequence[Device]) -> list[str]:
    fields: dict[str, dict[str, None]] = {}
    for device in devices:
        if device.mac and device.origin != "ip":
            fields.setdefault("eth.addr", {})[mac_text(mac_number(device.mac))] = None
        if device.ip:
            ip = ip_text(*ip_words(device.ip))
            fields.setdefault("ipv6.addr" if ":" in ip else "ip.addr", {})[ip] = None
    return [
        f"{name} == {next(iter(values))}"
        if len(values) == 1
        else f"{name} in {{{', '.join(values)}}}"
        for name, values in fields.items()
    ]


def _reference(kind: str, items: Sequence[tuple]) -> Reference:
    ids, names = (tuple(item[place] for item in items) for place in (0, 1))
    return Reference(ids, names, tuple(f"https://attack.mitre.org/{kind}/{each}/" for each in ids))


def _title(case: Case) -> str:
    if not case.label:
        return ""
    words = " ".join(_WORDS.get(word, word) for word in case.label.partition("_")[2].split("-"))
    words = _TITLES.get(case.label, words)
    return f"Possible {words}: " if _in_doubt(case) else f"{words[0].upper()}{words[1:]}: "


def _in_doubt(case: Case) -> bool:
    """The model is sure of an attack, but not of its family."""
    return case.confidence is not None and case.confidence < 0.5


def _detail(case: Case, subjects: Sequence[Device]) -> str:
    """The plainest piece of evidence, and whose it is where that could be in doubt."""
    if not case.clues:
        return ""
    evidence, whose = case.clues[0].evidence, ""
    party = case.flagged.get(evidence.device)
    if party and [each.name for each in subjects] != [evidence.device]:
        whose = f" at {_short_name(party.device)}"
    if evidence.unit == "s":
        return f", for {span_text(evidence.seen)} on {_plain(evidence.feature)}{whose}"
    if evidence.unit:
        seen = f"{number_text(evidence.seen)} {evidence.meaning} in 10 s{whose}"
    else:
        seen = f"{_plain(evidence.feature)} reading {number_text(evidence.seen)}{whose}"
    if evidence.usual is None:
        return f", with {seen}"
    usual = round(evidence.usual) if evidence.unit else evidence.usual
    return f", with {seen} (usually {number_text(usual)})"


def _names(devices: Sequence[Device]) -> str:
    """The others are not called devices, since they may be addresses outside the plant."""
    if len(devices) > 2:
        return f"{_name(devices[0])} and {len(devices) - 1:,} others"
    return " and ".join(map(_name, devices))


def _name(device: Device) -> str:
    short = _short_name(device)
    return short if device.ip in ("", short) else f"{short} ({device.ip})"


def _short_name(device: Device) -> str:
    return device.ip if device.ip and device.name == device.mac else _plain(device.name)


def _plain(text: str) -> str:
    """Names can come from the network, and a message is one line wherever it is shown."""
    short = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
    return "".join(each if each.isprintable() else "\ufffd" for each in short)
