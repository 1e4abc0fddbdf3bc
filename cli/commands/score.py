from ..options import Config, Model


def score(config: Config = None, model: Model = None) -> None:
    """Run a worker that scores windows, and stores diagnoses and incidents in Elasticsearch."""
    from ...schema.settings import load_settings
    from ...streams.services.score_service import run_scorer

    run_scorer(load_settings(config, model=model))
