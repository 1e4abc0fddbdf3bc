from typing import Annotated

from typer import Option

from ..options import Config


def expire(
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
    config: Config = None,
) -> None:
    """Delete our old daily indices: by default, diagnoses after 7 days and incidents after 400."""
    import time

    from ...connectors.elasticsearch import SearchServer
    from ...connectors.retention import expired_indices
    from ...schema.settings import load_settings

    settings = load_settings(config)
    server = SearchServer(settings.elasticsearch)
    expired = expired_indices(server, settings.retention, time.time())
    for index in expired:
        if not dry_run:
            server.call("DELETE", f"/{index}?ignore_unavailable=true")
        print("would delete" if dry_run else "deleted", index)
    if not expired:
        print("No index is old enough to delete.")
