"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[Path],
    Argument(help="Captures, logs, feature tables or folders of them; - is standard input."),
]
Devices = Annotated[Path | None, Option(help="An inventory of devices, as CSV.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings.")]
Model = Annotated[Path | None, Option(help="A model bundle, instead of the shipped one.")]
Timezone = Annotated[
    str | None, Option(help="The zone of times written without one, such as Europe/Berlin.")
]
