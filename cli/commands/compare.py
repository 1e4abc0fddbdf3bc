from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ..console import log_to_console
from ..options import Devices, Inputs, Timezone
from ..research import Label, SplitName, make_task, read_inputs, require_research


def compare(
    inputs: Inputs,
    out: Annotated[Path, Option("--out", "-o", help="A folder for the tables and the plot.")],
    models: Annotated[
        list[str] | None,
        Option(
            help="Names, or the groups all, datasense, classical, baselines, ablations; by commas.",
            show_default="cpsnet,bigru,random-forest,xgboost",
        ),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(
            help="all, pca, datasense-12, datasense-17, released, or a file from `cpsnet select`.",
            show_default="all",
        ),
    ] = None,
    classes: Annotated[
        list[str] | None, Option(help="2, 8 or 50, or several.", show_default="8, or a table's own")
    ] = None,
    split: SplitName = None,
    seeds: Annotated[int, Option(min=1, max=100, help="How many times to train each model.")] = 5,
    seed: Annotated[int, Option(min=0, max=2**31, help="Of the split, and the first model.")] = 0,
    size: Annotated[
        Literal["tiny", "small", "paper"] | None,
        Option(help="Of the networks for windows.", show_default="as `cpsnet train`"),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, show_default="as `cpsnet train`, or 80")] = None,
    epoch_steps: Annotated[
        int | None, Option(min=1, help="Batches in an epoch.", show_default="at most one pass")
    ] = None,
    rows: Annotated[
        int, Option(min=200, help="The most that a classical model trains on.")
    ] = 100_000,
    test_rows: Annotated[
        int, Option(min=200, help="Past so many device-windows, a weighted sample is scored.")
    ] = 50_000,
    label: Label = None,
    devices: Devices = None,
    timezone: Timezone = None,
) -> None:
    """Train several models on one split, and set their figures and costs side by side."""
    require_research("compare")

    from ...models.comparison.contenders import choose_models
    from ...models.comparison.results import Entry
    from ...models.comparison.task import Budget, Task
    from ...models.feature_lists import read_feature_list
    from ...schema.errors import InputError
    from ...schema.records import Records
    from ..comparison import Comparison

    log_to_console()
    choose_models(names := _listed(models, "default"), windows=True)  # before the slow reading
    counts = _listed(classes, "")
    if not all(count.isdecimal() for count in counts):
        raise InputError("--classes takes numbers, such as 8 or 2,8,50")
    data = read_inputs(inputs, label, devices, timezone)
    chosen = choose_models(names, windows=not isinstance(data, Records))
    budget = Budget(rows, test_rows, epochs, epoch_steps)

    def entries(split: str | None) -> dict[Entry, Task]:
        found = {}
        for count in map(int, counts or [0]):
            whole = make_task(data, split, count or None, seed, budget, size)
            for choice in _listed(features, "all"):
                if choice == "pca":
                    task = whole.with_components()
                elif choice == "all":
                    task = whole
                else:
                    task = whole.with_features(read_feature_list(choice, whole.features))
                found |= {Entry(model, len(task.classes), choice): task for model in chosen}
        return found

    # Pooling NSL-KDD's files hides the attacks that only its test file has, so both are run.
    pooled = isinstance(data, Records) and data.is_nsl_kdd and not data.official_test.all()
    tasks = entries(split)
    official = entries("official") if pooled and split != "official" else {}
    Comparison(out, range(seed, seed + seeds)).run(tasks, official)


def _listed(options: list[str] | None, default: str) -> list[str]:
    parts = (part.strip() for option in options or () for part in option.split(","))
    return list(dict.fromkeys(filter(None, parts))) or default.split()
