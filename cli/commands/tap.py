import sys
from typing import Annotated, Literal

from typer import Argument, Option

from ..console import console, set_aside_lines
from ..options import Config


def tap(
    pipe: Annotated[
        str | None, Argument(metavar="[-]", help="- reads a capture from standard input.")
    ] = None,
    interface: Annotated[
        str | None, Option("--interface", "-i", help="The interface to listen on.")
    ] = None,
    site: Annotated[
        str | None, Option(help="One of the settings' sites; needed if there are several.")
    ] = None,
    capture_filter: Annotated[
        str, Option("--filter", help="Frames to keep, in tcpdump's syntax.", show_default=False)
    ] = "",
    program: Annotated[
        Literal["tcpdump", "dumpcap"] | None, Option(help="By default, the first installed.")
    ] = None,
    config: Config = None,
) -> None:
    """Send the headers of live traffic to Kafka. It only listens, and sends no payloads."""
    from ...connectors.capture.program import CaptureProgram
    from ...connectors.files import pipe_source
    from ...connectors.kafka.topics import Topics
    from ...replay.tap.run import run_tap
    from ...schema.errors import InputError
    from ...schema.messages import LIVE
    from ...schema.settings import load_settings
    from ...streams.services.runtime import service

    if pipe not in (None, "-"):
        raise InputError(f"tap reads live traffic; send a file with `replay files {pipe}`")
    if bool(pipe) == bool(interface) or (pipe and sys.stdin.isatty()):
        raise InputError("give either an interface, as -i eth1, or - with a capture piped in")
    if pipe and (capture_filter or program):
        raise InputError("--filter and --program go with -i; filter a pipe where it is written")
    settings = load_settings(config)
    names = [listed.name for listed in settings.sites]
    if site is None and len(names) > 1:
        raise InputError(f"say with --site which site this tap watches: {', '.join(names)}")
    site = site or names[0]
    Topics(settings).partition_of(site, LIVE)  # refuses an unlisted site before anything starts
    if interface:
        capture = CaptureProgram(interface, capture_filter, program)
    else:
        # Unbuffered, because Python cannot exit while a thread waits in a buffered standard input.
        capture = pipe_source(sys.stdin.buffer.raw)  # pyright: ignore[reportAttributeAccessIssue]

    with service("tap", settings.service) as (health, stopping):

        def report(complaint: str | None) -> None:
            health.progress("tap")
            health.complain("tap", complaint)

        tally = run_tap(settings, site, capture, stopping, report)
    console.print(f"Read {tally.packets:,} packets and {tally.readings:,} readings")
    for line in set_aside_lines(tally.set_aside):
        console.print(line)
