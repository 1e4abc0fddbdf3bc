from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from ..console import console, log_to_console, progress_bar
from ..options import Config, Devices, Inputs, Model, Timezone

SCAN_RUN = "scan"
"""A scan is a replay too: its documents page nobody if they are ever loaded into a server."""


def scan(
    inputs: Inputs,
    out: Annotated[Path, Option(help="The folder for the results and report.html.")],
    devices: Devices = None,
    model: Model = None,
    site: Annotated[
        str | None, Option(help="The site's name; by default, the first in the settings.")
    ] = None,
    timezone: Timezone = None,
    config: Config = None,
) -> None:
    """Diagnose captures, logs or a feature table, with no broker, and write a report."""
    from ...connectors.inputs import open_recording
    from ...connectors.results import ResultsFolder
    from ...schema.messages import JoinOutput
    from ...schema.settings import load_settings
    from ...streams.diagnosis import Diagnoser, scan_documents
    from ...streams.offline import joined
    from ..summary import print_summary

    log_to_console()
    settings = load_settings(config, model=model)
    site, devices = settings.site(site).name, devices or settings.site(site).devices
    recording = open_recording(inputs, devices=devices, timezone=timezone)
    for note in recording.notes:
        console.print(note)
    more = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
    title = inputs[0].resolve().name + more
    results = ResultsFolder(out, title, recording.inventory)
    results.protect([*inputs, *([devices] if devices else [])])

    # Importing torch takes seconds, so a wrong path is reported first.
    from ...models.bundle import load_bundle
    from ...models.predictor import Predictor

    predictor = Predictor(load_bundle(settings.model))
    diagnoser = Diagnoser(site, SCAN_RUN, predictor, settings.detection)
    with results, progress_bar() as bar:
        task = bar.add_task("Scanning", total=1)

        def outputs() -> Iterator[JoinOutput]:
            for output in joined(recording):
                bar.update(task, completed=recording.progress())
                yield output

        results.write(scan_documents(outputs(), diagnoser))
    print_summary(results)
