from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..console import console, log_to_console, progress_bar
from ..options import Devices, Timezone


def train(
    out: Annotated[Path, Option("--out", "-o", help="The bundle to write, as .safetensors.")],
    inputs: Annotated[
        list[Path] | None, Argument(help="Labelled recordings or tables, or folders of them.")
    ] = None,
    simulated: Annotated[
        int, Option(min=0, max=10_000, help="Also learn from so many plants, simulated as needed.")
    ] = 0,
    classes: Annotated[
        Literal["2", "8", "50"], Option(help="Benign and attack, the families, or every class.")
    ] = "50",
    protocol: Annotated[
        Literal["stream", "paper"],
        Option(help="Histories as a stream shows them, or the paper's split, head and schedule."),
    ] = "stream",
    architecture: Annotated[
        Literal["cpsnet", "bigru"], Option(help="Bi-GRU is a lighter trunk under the same head.")
    ] = "cpsnet",
    features: Annotated[
        str,
        Option(help="all, released, datasense-12, datasense-17, or a file from `cpsnet select`."),
    ] = "all",
    size: Annotated[
        Literal["tiny", "small", "paper"] | None,
        Option(help="Of the network.", show_default="small, or the paper's under its protocol"),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="Each ends in a checkpoint.", show_default="10, or 100")
    ] = None,
    epoch_steps: Annotated[
        int | None, Option(min=1, help="Batches in an epoch.", show_default="1000, or one pass")
    ] = None,
    test_share: Annotated[
        float, Option(min=0, max=0.5, help="Of runs, kept back for `cpsnet evaluate`.")
    ] = 0.2,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    devices: Devices = None,
    timezone: Timezone = None,
) -> None:
    """Train CPSNet on labelled recordings or tables. Repeat the command to resume it."""
    from msgspec import structs

    from ...models.cpsnet import PRESETS
    from ...models.feature_lists import read_feature_list
    from ...models.loop import Epoch
    from ...models.recipe import PAPER, STREAM
    from ...models.rivals.shapes import shape_of
    from ...models.training import Trainer
    from ...schema.errors import InputError
    from ..labelled import open_labelled, read_labelled

    log_to_console()
    if out.suffix != ".safetensors" or out.is_dir():
        raise InputError(f"{out}: a bundle is one file; give --out a name ending in .safetensors")
    if not inputs and not simulated:
        raise InputError("there is nothing to learn from; give labelled inputs, or --simulated 100")
    if protocol == "paper" and not test_share:
        raise InputError("the paper's protocol validates on its test side; raise --test-share")
    base = PAPER if protocol == "paper" else STREAM
    frame = PRESETS[size or ("paper" if protocol == "paper" else "small")]
    frame = structs.replace(frame, readout="average" if protocol == "paper" else "newest")
    recipe = structs.replace(
        base,
        shape=shape_of(architecture, frame),
        features=read_feature_list(features),
        classes=int(classes),
        epochs=epochs or base.epochs,
        epoch_steps=epoch_steps or base.epoch_steps,
        test_share=test_share,
        seed=seed,
    )
    recordings = open_labelled(inputs or [], devices, timezone)
    out.parent.mkdir(parents=True, exist_ok=True)
    split = recipe.split(read_labelled(recordings, simulated, seed))
    trainer = Trainer(split, recipe)
    console.print(
        f"{len(split.train):,} device-windows to train on, {len(split.validation):,} to validate "
        f"and {len(split.test):,} to test"
    )
    if unseen := trainer.unseen_classes:
        console.print(f"No training window for {len(unseen)} of the classes: {', '.join(unseen)}")
    checkpoint = out.with_suffix(".checkpoint")
    if checkpoint.exists():
        console.print(f"Resuming from {checkpoint}")

    def report(epoch: Epoch) -> None:
        console.print(
            f"Epoch {epoch.number} of {recipe.epochs}: loss {epoch.loss:.3f}, "
            f"held-out cross-entropy {epoch.validation_loss:.3f}"
        )

    with progress_bar() as bar:
        task = bar.add_task("Training", total=trainer.steps)
        bundle = trainer.run(checkpoint, lambda step: bar.update(task, completed=step), report)
    bundle.save(out)
    checkpoint.unlink()
    console.print(f"{out}: {bundle.version}, {out.stat().st_size / 1e6:.1f} MB")
