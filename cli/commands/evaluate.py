from pathlib import Path
from typing import Annotated

from typer import Option

from ..console import console, log_to_console, progress_bar
from ..options import Devices, Inputs, Model, Timezone
from ..research import require_research


def evaluate(
    inputs: Inputs,
    out: Annotated[Path, Option("--out", "-o", help="A folder for the figures and plots.")],
    model: Model = None,
    trained_on: Annotated[
        list[Path] | None,
        Option(
            help="What the forest learns from, so that all of the inputs can be tested on. "
            "Without it they are split as `cpsnet train` splits them."
        ),
    ] = None,
    simulated: Annotated[
        int,
        Option(min=0, max=10_000, help="The same, for the plants of `cpsnet train --simulated`."),
    ] = 0,
    windows: Annotated[
        int, Option(min=100, help="Past so many device-windows, a weighted sample is scored.")
    ] = 250_000,
    devices: Devices = None,
    timezone: Timezone = None,
) -> None:
    """Judge a model on labelled recordings or tables, beside a random forest."""
    require_research("evaluate", "sklearn", "matplotlib")

    import numpy as np
    from msgspec import structs

    from ...models.bundle import load_bundle
    from ...models.forest import Forest
    from ...models.recipe import TEST_SHARE, recipe_of
    from ...streams.evaluation import Evaluation
    from ..figures import print_figures
    from ..labelled import open_labelled, read_labelled

    log_to_console()
    bundle = load_bundle(model)
    recipe = recipe_of(bundle.card)
    recordings = open_labelled(inputs, devices, timezone)
    lessons = open_labelled(trained_on or [], devices, timezone)
    out.mkdir(parents=True, exist_ok=True)
    examples = read_labelled(recordings)
    if lessons or simulated:
        split = recipe.split(read_labelled(lessons, simulated, recipe.seed))
        test = np.arange(len(examples.facts))
    else:
        split = structs.replace(recipe, test_share=recipe.test_share or TEST_SHARE).split(examples)
        examples, test = split.examples, split.test
    evaluation = Evaluation(bundle, examples, test, windows)
    with progress_bar() as bar:
        task = bar.add_task("Growing the forest", total=None)
        forest = Forest(split, bundle.card, recipe.seed)
        bar.update(task, description="Scoring", total=1)
        figures = evaluation.run(forest, recordings, out, lambda x: bar.update(task, completed=x))
    print_figures(figures)
    if seen := set(figures.runs) & set(bundle.card.provenance.get("runs", ())):
        console.print(
            f"The model was trained on all or part of {len(seen):,} of the {len(figures.runs):,} "
            f"runs tested, such as {min(seen)}, so these figures may flatter it"
        )
    console.print(f"Figures and plots are in {out}")
