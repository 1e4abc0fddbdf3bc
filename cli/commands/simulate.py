from pathlib import Path
from typing import Annotated

from typer import Option

from ..console import console, progress_bar


def simulate(
    out: Annotated[Path, Option(help="The folder to write into.")],
    seed: Annotated[int, Option(min=0, help="The same seed gives the same files.")] = 0,
    plants: Annotated[
        int | None, Option(min=1, max=10_000, help="Make a training corpus of this many plants.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="The length of each plant's recording; by default 4 to 60.")
    ] = None,
    attacks_per_minute: Annotated[
        float | None, Option(help="About how many attacks start each minute; by default 0.9.")
    ] = None,
    without: Annotated[
        list[str] | None, Option(help="An attack family to leave out; may be repeated.")
    ] = None,
    benign: Annotated[bool, Option("--benign", help="Leave all attacks out.")] = False,
) -> None:
    """Write a simulated, labelled recording in DataSense's raw layout. Nothing is sent.

    By default it is 15 minutes of one lab, with an attack of every family.
    Any option but --out and --seed draws random plants, one to a folder.
    """
    from ...replay import testbed
    from ...schema.classes import ATTACKS

    left_out = without or []
    testbed.require_families(left_out)
    if (plants, minutes, attacks_per_minute) == (None, None, None) and not left_out and not benign:
        made = [testbed.simulate(out, seed)]
    else:
        families = [family for family in ATTACKS if not benign and family not in left_out]
        count = plants or 1
        rate = testbed.USUAL_PER_MINUTE if attacks_per_minute is None else attacks_per_minute
        corpus = testbed.simulate_corpus(
            out, seed, plants=count, minutes=minutes, families=families, attacks_per_minute=rate
        )
        with progress_bar() as bar:
            made = list(bar.track(corpus, count, description="Simulating plants"))
    attacks = [name for recording in made for name in recording.attacks]
    console.print(
        f"Simulated {sum(recording.seconds for recording in made) / 60:,.0f} minutes"
        f" of {sum(recording.devices for recording in made):,} devices in {out}:"
        f" {sum(recording.packets for recording in made):,} packets,"
        f" {sum(recording.readings for recording in made):,} readings"
        f" and {len(attacks):,} attacks of {len(set(attacks))} classes."
    )
