"""Links into the dashboards. Kibana keeps a page's state in its address, as Rison."""

from urllib.parse import quote

from ...schema.documents import date_text
from ...schema.limits import WINDOW_NS
from ...schema.settings import Settings
from .dashboards import OVERVIEW
from .saved_objects import dashboard_id

_LOCAL_KIBANA = "http://localhost:5601"


def overview_link(settings: Settings) -> str:
    base = settings.kibana.public_url or settings.kibana.url or _LOCAL_KIBANA
    overview = dashboard_id(settings.elasticsearch.index_prefix, OVERVIEW)
    return f"{base}/app/dashboards#/view/{overview}"


def run_link(settings: Settings, run: str, first_ns: int, last_ns: int) -> str:
    """Shows one replay. Its filter is pinned, and so follows to the other dashboards."""
    # Documents bear the start of their window.
    start_ns, end_ns = first_ns // WINDOW_NS * WINDOW_NS, (last_ns // WINDOW_NS + 1) * WINDOW_NS
    time = f"(from:'{date_text(start_ns)}',to:'{date_text(end_ns)}')"
    phrase = "'" + run.replace("!", "!!").replace("'", "!'") + "'"
    only_run = (
        "('$state':(store:globalState),meta:(alias:'This replay',disabled:!f,negate:!f),"
        f"query:(match_phrase:(cpsnet.run:{phrase})))"
    )
    # Brackets and quotes are escaped too, or a terminal would end the link at them.
    state = quote(f"(filters:!({only_run}),time:{time})", safe=":,")
    return f"{overview_link(settings)}?_g={state}"
