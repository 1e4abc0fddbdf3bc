from pathlib import Path
from typing import Annotated

from typer import Option

from ..options import Model


def demo(
    out: Annotated[Path, Option(help="The folder for the results and report.html.")] = Path(
        "demo-results"
    ),
    seed: Annotated[int, Option(min=0, help="Chooses the recording; training uses none.")] = 0,
    model: Model = None,
) -> None:
    """Diagnose a simulated plant under attack, with the real services on an embedded broker."""
    from ..console import console
    from ..demonstration import demonstrate
    from ..summary import print_summary

    console.print("A simulated plant under attack, through Kafka, the Faust agents and the scorer.")
    print_summary(demonstrate(out, seed, model))
