from pathlib import Path
from typing import Annotated

from typer import Option

from ..options import Config


def kibana(
    out: Annotated[Path, Option("--out", "-o", help="The folder to write them to.")] = Path(),
    config: Config = None,
) -> None:
    """Write the Kibana views and the detection rule as files, to import by hand."""
    from ...connectors.kibana.rule import detection_rule
    from ...connectors.kibana.saved_objects import ndjson, saved_objects
    from ...schema.settings import load_settings

    prefix = load_settings(config).elasticsearch.index_prefix
    out.mkdir(parents=True, exist_ok=True)
    for name, objects, page in (
        ("views", saved_objects(prefix), "Stack Management > Saved Objects"),
        ("rule", [detection_rule(prefix)], "Security > Rules > Detection rules"),
    ):
        file = out / f"{prefix}-{name}.ndjson"
        file.write_bytes(ndjson(objects))
        print(f"Import {file} under {page}")
