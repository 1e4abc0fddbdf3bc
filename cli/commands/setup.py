from ..options import Config


def setup(config: Config = None) -> None:
    """Create the topics, index templates and Kibana views. Repeat after an upgrade or new site."""
    from ...connectors.elasticsearch import SearchServer
    from ...connectors.inventory import read_inventory
    from ...connectors.kafka.cluster import create_topics
    from ...connectors.kafka.reader import Reader
    from ...connectors.kafka.topics import Topics
    from ...connectors.kibana.client import Kibana
    from ...connectors.kibana.links import overview_link
    from ...schema.settings import load_settings
    from ...streams.services.site_order import require_site_order
    from ..console import console

    settings = load_settings(config)
    for site in settings.sites:
        if site.devices:
            read_inventory(site.devices)  # so that a bad one stops an upgrade, and not the join
    topics = Topics(settings)
    require_site_order(Reader(settings.kafka, topics.join_group), topics)
    for change in create_topics(settings):
        console.print(change)
    for change in SearchServer(settings.elasticsearch).put_templates():
        console.print(change)
    if settings.kibana.url:
        kibana = Kibana(settings)
        console.print(f"{kibana.load_views()}: {overview_link(settings)}")
        if settings.kibana.detection_rule:
            console.print(kibana.load_rule())
    else:
        console.print(
            "For the Kibana views, set kibana.url, or import what `cpsnet kibana` writes."
        )
    console.print("Ready: start `cpsnet join` and `cpsnet score`.")
