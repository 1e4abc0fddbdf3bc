from pathlib import Path
from typing import Annotated

from typer import Option

from ..console import console
from ..options import Devices, Inputs, Timezone
from ..research import Label, SplitName, make_task, read_inputs, require_research, stage


def select(
    inputs: Inputs,
    out: Annotated[Path, Option("--out", "-o", help="A folder for the list, tables and plot.")],
    classes: Annotated[
        int | None, Option(min=2, help="2, 8 or 50.", show_default="8, or a table's own")
    ] = None,
    max_features: Annotated[int, Option(min=1, help="The most to choose.")] = 25,
    tolerance: Annotated[
        float, Option(min=0, max=1, help="The share of the best MCC to give up for a shorter list.")
    ] = 0.01,
    split: SplitName = None,
    rows: Annotated[
        int, Option(min=200, help="Past so many training rows, a sample is used.")
    ] = 30_000,
    seed: Annotated[int, Option(min=0, max=2**31, help="Use the same for `cpsnet train`.")] = 0,
    label: Label = None,
    devices: Devices = None,
    timezone: Timezone = None,
) -> None:
    """Find a short list of features that does nearly as well as all, from the training split."""
    require_research("select")

    import polars as pl

    from ...connectors.dataframes import write_figures
    from ...models.comparison.task import Budget
    from ...models.selection.pipeline import front_plot, select_features
    from ...models.splits import Side

    task = make_task(read_inputs(inputs, label, devices, timezone), split, classes, seed, Budget())
    out.mkdir(parents=True, exist_ok=True)
    with stage("Selecting") as on_progress:
        sample = task.sample(Side.TRAIN, rows, seed)
        selection = select_features(sample, max_features, tolerance, seed, on_progress)
    chosen, names = selection.chosen, selection.names(selection.chosen)
    front = [
        {"size": each.size, "mcc": each.mcc, "rrs": each.rrs, "chosen": each is chosen}
        | {"features": " ".join(selection.names(each))}
        for each in selection.front
    ]
    write_figures(pl.DataFrame(front), out / "front.csv")
    write_figures(pl.DataFrame(selection.features), out / "scores.csv")
    listing = "".join(f"{name}\n" for name in names)
    (out / "features.txt").write_text(listing, "utf-8")
    front_plot(selection).savefig(out / "front.png", dpi=120)
    print(listing, end="")
    console.print(
        f"{chosen.size} of {len(sample.names)} features reach an MCC of {chosen.mcc:.4f}, "
        f"and all of them {selection.full_mcc:.4f}, on half of {len(sample.labels):,} training rows"
    )
    console.print(f"features.txt, front.csv, front.png and scores.csv are in {out}")
