"""The search server and Kibana."""

from collections.abc import Iterator

from ...connectors.elasticsearch import ForbiddenError, SearchServer
from ...connectors.kibana.client import Kibana
from ...connectors.kibana.links import overview_link
from ...schema.documents import DIAGNOSES, INCIDENTS
from ...schema.errors import ServerError
from ...schema.settings import Settings
from .findings import Finding, quoted


def check_search(settings: Settings) -> Iterator[Finding]:
    server = SearchServer(settings.elasticsearch)
    yield Finding("ok", "Elasticsearch", f"connected to {settings.elasticsearch.url}")
    for subject, check in (("templates", _templates), ("indices", _indices)):
        try:
            yield check(server)
        except ForbiddenError as error:  # a login that may only write is a good one
            yield Finding("warn", subject, f"not checked: {error}; use the login of `cpsnet setup`")
        except ServerError as error:
            yield Finding("fail", subject, str(error))


def check_kibana(settings: Settings) -> Iterator[Finding]:
    if not settings.kibana.url:
        text = "not checked; set kibana.url, or import the files that `cpsnet kibana` writes"
        yield Finding("warn", "Kibana", text)
        return
    Kibana(settings).require_views()
    yield Finding("ok", "Kibana", f"has our views: {overview_link(settings)}")


def _templates(server: SearchServer) -> Finding:
    server.check_templates()
    return Finding("ok", "templates", "installed and current")


def _indices(server: SearchServer) -> Finding:
    ours = ",".join(f"{server.index_name(name)}-*" for name in (DIAGNOSES, INCIDENTS))
    stored = server.call("GET", f"/{ours}/_settings?flat_settings=true")
    # People also block writes on purpose, for old indices; only a full disk sets this one.
    full = "index.blocks.read_only_allow_delete"
    if blocked := [name for name, each in stored.items() if each["settings"].get(full) == "true"]:
        text = f"{quoted(blocked)} cannot be written, as the disk is full; free some space"
        return Finding("fail", "indices", text)
    mappings = server.call("GET", f"/{ours}/_mapping?filter_path=*.mappings.dynamic")
    fixed = {name for name, each in mappings.items() if each["mappings"]["dynamic"] == "false"}
    if untemplated := sorted(stored.keys() - fixed):
        text = (
            f"{quoted(untemplated)} did not get our template, so the views cannot use them; "
            "delete them, and any template of a higher priority for those names"
        )
        return Finding("fail", "indices", text)
    return Finding("ok", "indices", f"{len(stored):,} of ours, none at fault")
