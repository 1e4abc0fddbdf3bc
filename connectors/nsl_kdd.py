"""NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani, 2009): 41 features, an attack, a difficulty."""

import re

import polars as pl

from ..schema.errors import InputError
from .files import Source, temporary_copy

_TEXT = ("protocol_type", "service", "flag")
_RATES = ("serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate")
_HOST = ("count", "srv_count", "same_srv_rate", "diff_srv_rate", "same_src_port_rate")
FEATURES = (
    *("duration", *_TEXT, "src_bytes", "dst_bytes", "land", "wrong_fragment", "urgent"),
    *("hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted"),
    *("num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds"),
    *("is_host_login", "is_guest_login", "count", "srv_count", *_RATES, "same_srv_rate"),
    *("diff_srv_rate", "srv_diff_host_rate"),
    *(f"dst_host_{name}" for name in (*_HOST, "srv_diff_host_rate", *_RATES)),
)

# Sources differ on four attacks that only the test file has. Here httptunnel, snmpgetattack and
# snmpguess are R2L, and worm is DoS.
_ATTACKS = {
    "normal": "",
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm worm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": "ftp_write guess_passwd httptunnel imap multihop named phf sendmail snmpgetattack "
    "snmpguess spy warezclient warezmaster xlock xsnoop",
    "u2r": "buffer_overflow loadmodule perl ps rootkit sqlattack xterm",
    "anomaly": "",  # in the release's two-class files
}
_CLASS_OF = {name: kind for kind, names in _ATTACKS.items() for name in (kind, *names.split())}
_CONNECTION = re.compile(
    rb'([,;\t]) ?"?(?:tcp|udp|icmp)"?\1 ?"?\w+"?\1 ?"?(?:SF|S[0-3H]|REJ|RST\w+|OTH)"?\1[^\r\n]*'
)
_GROUPED = r"^[1-9]\d*[.,]\d{3}$"  # the release's only fractions are rates, which are at most 1


def is_nsl_kdd(source: Source) -> bool:
    row = _CONNECTION.search(source.head)
    return row is not None and row[0].count(row[1]) >= len(FEATURES) - 1


def read_nsl_kdd(source: Source, label: str) -> pl.DataFrame:
    """The features, and the class under `label`. Headings, or an ARFF preamble, are passed over.

    The difficulty is left out: it counts the classifiers that got the row right.
    """
    found = _CONNECTION.search(source.head)
    assert found
    with temporary_copy(source) as copy:
        text = copy.read().decode("utf-8-sig", errors="replace")
    delimiter, names = found[1].decode(), (*FEATURES, label)
    lines = pl.Series(text.splitlines()).str.replace_all('[" ]', "")
    begun = lines.str.contains(rf"^[\d.,]+{delimiter}").cum_max()
    table = (
        lines.str.split_exact(delimiter, len(FEATURES))
        .struct.rename_fields(names)
        .struct.unnest()
        .with_row_index("line", 1)
        .filter(begun & (lines.str.strip_chars(delimiter) != ""))
    )
    if table[label].is_null().all():
        raise InputError(
            f"{source.name} has no label column; give the attack as each row's 42nd cell"
        )
    numbers = pl.col([name for name in FEATURES if name not in _TEXT])
    attack = pl.col(label).str.to_lowercase().str.strip_suffix(".")
    read = table.with_columns(
        numbers.str.replace(_GROUPED, "").str.replace(",", ".").cast(pl.Float32, strict=False),
        attack.replace_strict(_CLASS_OF, default=None),
    )
    faults = read.with_row_index("row").filter(pl.any_horizontal(pl.all().is_null()))
    for row in faults.head(1).iter_rows(named=True):
        name = next(name for name in names if row[name] is None)
        cell, where = table[name][row["row"]], f"{source.name}: line {row['line']:,}"
        if cell is None:
            raise InputError(f"{where} ends before {name}; copy or download the file again")
        kind = "attack of NSL-KDD's" if name == label else "number"
        raise InputError(f"{where}: {name} holds {cell[:40]!r}, which is no {kind}; correct it")
    return read.drop("line")
