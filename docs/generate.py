"""Fills the docs' generated tables from the declarations: `python -m docs.generate`."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from cpsnet.schema.features import CYBER, PHYSICAL, STATISTICS

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def features() -> str:
    rows = []
    for feature in (*CYBER, *PHYSICAL):
        name, meaning = feature.name, feature.meaning
        if name.endswith("_avg") and feature.released:
            name = f"{name.removesuffix('avg')}{{{','.join(STATISTICS)}}}"
            meaning = meaning.removeprefix("mean ")
        elif feature.released and name.endswith(tuple(STATISTICS)):
            continue
        dagger, origin = (
            "" if feature.for_models else " †",
            "DataSense" if feature.released else "ours",
        )
        rows.append((f"`{name}`{dagger}", feature.unit, meaning, origin))
    return table(("Column", "Unit", "Meaning", "From"), rows)


BLOCKS: dict[str, Callable[[], str]] = {"features": features}


def filled(page: Path) -> str:
    return _BLOCK.sub(
        lambda block: block[1] + BLOCKS[block[2]]() + block[3], page.read_text("utf-8")
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), "utf-8")
