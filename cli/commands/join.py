from ..options import Config


def join(config: Config = None) -> None:
    """Run a worker that routes Filebeat's events and joins them with packets into windows."""
    from ...schema.settings import load_settings
    from ...streams.services.join_service import run_join

    run_join(load_settings(config))
