from cpsnet.schema.settings import Site


def with_sites(settings, *names):
    return settings.model_copy(update={"sites": tuple(Site(name=name) for name in names)})
