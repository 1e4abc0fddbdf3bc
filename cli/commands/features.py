from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from ..console import console, progress_bar, set_aside_lines
from ..options import Devices, Inputs, Timezone


def features(
    inputs: Inputs,
    output: Annotated[Path, Option("--output", "-o", help="The table, as .csv or .parquet.")],
    devices: Devices = None,
    timezone: Timezone = None,
) -> None:
    """Write each device's features for each 10 s window, under DataSense's column names."""
    from ...connectors.feature_table import write_feature_table
    from ...connectors.inputs import open_recording
    from ...schema.errors import InputError
    from ...schema.tally import Tally
    from ...schema.windows import Window
    from ...streams.offline import joined

    if output.exists() and any(
        path.exists() and output.samefile(path) for path in (*inputs, devices or inputs[0])
    ):
        raise InputError(f"{output} is one of the inputs; write the table under another name")
    recording = open_recording(inputs, devices=devices, timezone=timezone)
    for note in recording.notes:
        console.print(note)
    tally, rows = Tally(), []

    def windows() -> Iterator[Window]:
        with progress_bar() as bar:
            task = bar.add_task("Reading", total=1)
            for item in joined(recording, listing=True):
                tally.add(item.tally)
                bar.update(task, completed=recording.progress())
                if isinstance(item, Window):
                    rows.append(len(item.devices))
                    yield item

    write_feature_table(windows(), output)
    console.print(
        f"{output}: {sum(rows):,} rows in {len(rows):,} windows,"
        f" from {tally.packets:,} packets and {tally.readings:,} readings"
    )
    for line in set_aside_lines(tally.set_aside):
        console.print(line)
