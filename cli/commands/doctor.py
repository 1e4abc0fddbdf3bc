from typing import Annotated

from typer import Exit, Option

from ..options import Config

_WITHIN_S = 240  # beyond the listening; a first run compiles the model's kernels
_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(
    listen: Annotated[
        float, Option(min=0, max=3600, help="Seconds to listen to the feeds, to judge clocks.")
    ] = 5,
    config: Config = None,
) -> None:
    """Check a deployment, and name the fix for each fault. It changes nothing."""
    import logging
    from collections import Counter

    import structlog
    from rich.console import Console
    from rich.text import Text

    from ...schema.settings import load_settings
    from ..checks.findings import run_checks
    from ..checks.kafka import check_kafka
    from ..checks.machine import check_inventories, check_model
    from ..checks.search import check_kibana, check_search

    settings = load_settings(config)
    # We borrow the services' code, whose log lines would repeat the findings.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    logging.disable(logging.WARNING)
    checks = {
        "Kafka": check_kafka(settings, listen),
        "Elasticsearch": check_search(settings),
        "Kibana": check_kibana(settings),
        "inventories": check_inventories(settings),
        "model": check_model(settings),
    }
    out, counts = Console(soft_wrap=True), Counter[str]()
    for status, subject, text in run_checks(checks, listen + _WITHIN_S):
        out.print(Text.assemble((f"{status:<6}", _STYLES[status]), f"{subject:<20}  {text}"))
        counts[status] += 1
    print(f"{counts['ok']} ok, {counts['warn']} to look at, {counts['fail']} to fix.")
    raise Exit(1 if counts["fail"] else 0)
