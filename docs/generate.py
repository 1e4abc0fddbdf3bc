"""Fills the docs' generated tables from the declarations: `python -m docs.generate`."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from cpsnet.schema.features import CYBER, PHYSICAL, STATISTICS
from cpsnet.schema.settings import Settings

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_KINDS = {"string": "text", "password": "secret", "file-path": "path", "date-time": "time"}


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


def settings() -> str:
    """A table for the top level, and one for each section or list of entries under it."""
    schema = Settings.model_json_schema()
    sections, text = [("Top level", "", schema)], ""
    for title, path, section in sections:
        rows = []
        for name, field in section["properties"].items():
            if target := field.get("items", field).get("$ref"):
                inner = schema["$defs"][target.rpartition("/")[2]]
                heading = f"`[[{path}{name}]]`" if "items" in field else f"`[{path}{name}]`"
                sections.append((heading, f"{path}{name}.", inner))
            if "$ref" not in field:
                required = name in section.get("required", ())
                default = None if target else field.get("default")
                shown = "" if default in (None, "", []) else f"`{json.dumps(default)}`"
                meaning = " ".join(field["description"].split())
                rows.append((f"`{name}`", _kind(field), "required" if required else shown, meaning))
        text += f"\n## {title}\n\n" + table(("Setting", "Value", "Default", "Meaning"), rows)
    return text


def _kind(field: dict[str, Any]) -> str:
    field = field.get("anyOf", [field])[0]
    if "items" in field:
        return f"list: {_kind(field['items'])}"
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    kind = field.get("format") or field.get("type", "entries, as below")
    bounds = (f"{sign} {field[key]}" for key, sign in _BOUNDS.items() if key in field)
    return ", ".join((_KINDS.get(kind, kind), *bounds))


BLOCKS: dict[str, Callable[[], str]] = {"settings": settings, "features": features}


def filled(page: Path) -> str:
    return _BLOCK.sub(
        lambda block: block[1] + BLOCKS[block[2]]() + block[3], page.read_text("utf-8")
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), "utf-8")
