from ..options import Config


def setup(config: Config = None) -> None:
    """Create the topics and index templates. Run it again after an upgrade or a new site."""
    from ...connectors.elasticsearch import SearchServer
    from ...connectors.kafka.cluster import create_topics
    from ...schema.settings import load_settings
    from ..console import console

    settings = load_settings(config)
    for change in create_topics(settings):
        console.print(change)
    for change in SearchServer(settings.elasticsearch).put_templates():
        console.print(change)
    console.print("Ready: start `cpsnet join` and `cpsnet score`.")
