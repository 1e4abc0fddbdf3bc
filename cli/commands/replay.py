"""`replay`: recorded traffic into the topics, marked as a run so that it pages nobody."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from ..options import Config, Devices, Inputs, Timezone

if TYPE_CHECKING:
    from ...connectors.recording import Recording
    from ...replay.player import Played
    from ...schema.settings import Settings

app = Typer(help="Send recorded traffic into Kafka.", no_args_is_help=True, add_completion=False)

Speed = Annotated[str, Option(help="A multiple of real time, such as 10x, or max.")]
Site = Annotated[
    str | None, Option(help="The site to report under.", show_default="the settings' first")
]
Servers = Annotated[str | None, Option(help="Kafka brokers, as host:port separated by commas.")]
KeepTime = Annotated[
    bool,
    Option(
        "--keep-time/--shift-time",
        help="Keep the recorded times, or shift them by whole windows into the recent past.",
    ),
]
_MANY = " Repeat it, or use commas, for several."


@app.command()
def files(
    inputs: Inputs,
    speed: Speed = "max",
    keep_time: KeepTime = True,
    devices: Devices = None,
    timezone: Timezone = None,
    site: Site = None,
    bootstrap_servers: Servers = None,
    config: Config = None,
) -> None:
    """Replay captures and logs, merged by time, or a feature table."""
    from ...connectors.inputs import open_recording
    from ...replay.pacing import parse_speed
    from ...schema.settings import load_settings

    factor = parse_speed(speed)
    settings = load_settings(config, kafka={"bootstrap_servers": bootstrap_servers})
    devices = devices or settings.site(site).devices
    recording = open_recording(inputs, devices=devices, timezone=timezone)
    _replay([recording], settings, site, factor, keep_time)


@app.command()
def datasense(
    path: Annotated[
        Path | None,
        Argument(help="The download, or any part of it.", show_default="a simulated recording"),
    ] = None,
    speed: Speed = "10x",
    family: Annotated[list[str] | None, Option(help="Such as dos or benign." + _MANY)] = None,
    attack: Annotated[list[str] | None, Option(help="Such as syn-flood." + _MANY)] = None,
    target: Annotated[list[str] | None, Option(help="Such as mqtt-broker." + _MANY)] = None,
    keep_time: KeepTime = False,
    devices: Devices = None,
    timezone: Timezone = None,
    site: Site = None,
    bootstrap_servers: Servers = None,
    config: Config = None,
) -> None:
    """Replay DataSense's captures end to end, or its 10 s tables."""
    from tempfile import TemporaryDirectory

    from ...connectors.datasense import Selection
    from ...connectors.inputs import open_recordings
    from ...replay.pacing import parse_speed
    from ...schema.settings import load_settings
    from ..console import console

    factor = parse_speed(speed)
    selection = Selection.of(family or (), attack or (), target or ())
    settings = load_settings(config, kafka={"bootstrap_servers": bootstrap_servers})
    with TemporaryDirectory(prefix="cpsnet-") as scratch:
        if path is None:
            from ...replay.testbed import simulate

            console.print("No PATH was given: this is a simulated recording, not DataSense itself.")
            simulate(path := Path(scratch) / "simulated")
        chosen = open_recordings([path], devices=devices, timezone=timezone, selection=selection)
        _replay(chosen, settings, site, factor, keep_time)


def _replay(
    recordings: "Sequence[Recording]",
    settings: "Settings",
    site: str | None,
    speed: float,
    keep_time: bool,
) -> None:
    import signal

    from ...connectors.kafka.sender import KafkaSender
    from ...connectors.kibana.links import run_link
    from ...replay.player import Played, new_run_id, play
    from ...replay.playlist import end_to_end
    from ..console import console, progress_bar

    for note in dict.fromkeys(note for recording in recordings for note in recording.notes):
        console.print(f"note: {note}")
    site, run, played = settings.site(site).name, new_run_id(), Played()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with KafkaSender(settings, site, run) as sender, progress_bar() as bar:
        console.print(f"Starting run {run}.")
        task = bar.add_task("Measuring", total=1)

        def show(share: float) -> None:
            bar.update(task, completed=share)

        interrupted = False
        try:
            playlist = end_to_end(recordings, keep_time=keep_time, on_progress=show)
            bar.reset(task, description="Replaying")
            play(playlist, sender, site=site, run=run, speed=speed, on_progress=show, played=played)
        except KeyboardInterrupt:
            interrupted = True  # leave the block as usual, so that the run's end is delivered
    print(*_summary(played, site, run, speed, interrupted), sep="\n")
    if played.span:
        print("In Kibana:", run_link(settings, run, *played.span))
    if interrupted:
        raise Exit(130)


def _summary(played: "Played", site: str, run: str, speed: float, interrupted: bool) -> list[str]:
    from ...connectors.times import range_text
    from ..console import set_aside_lines

    tally = played.tally
    raw = f"{tally.packets:,} packets and {tally.readings:,} readings"
    what = f"{played.windows:,} windows" if played.windows else raw
    verb = "Interrupted after" if interrupted else "Replayed"
    lines = [f"{verb} {what} as run {run} of site {site}, in {played.elapsed_s:,.1f} s."]
    if played.span:
        lines.append(f"Time range: {range_text(*played.span)}")
    lines += set_aside_lines(tally.set_aside)
    if played.fell_behind:
        lines.append(
            f"Could not hold {speed:g}x: reading the files and sending them managed "
            f"{played.played_s / played.elapsed_s:,.1f}x."
        )
    return lines
