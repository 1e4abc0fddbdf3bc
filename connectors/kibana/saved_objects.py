"""Our views in the form that Kibana imports. Ids start with the index prefix, and never change."""

from collections.abc import Iterable, Iterator

import orjson

from ...schema.documents import DIAGNOSES, INCIDENTS
from ..elasticsearch import index_name
from .dashboards import DASHBOARDS, DEVICE, Dashboard, Panel, Triage
from .lens import Json, kql, reference

# Without these, Kibana runs every migration that it ever had. It refuses a version newer than its
# own, so none may be newer than Kibana 8.15's.
_VERSIONS = {"index-pattern": "8.0.0", "search": "10.3.0", "dashboard": "10.2.0"}
_GRID_COLUMNS = 48
_DRILLDOWN = "DASHBOARD_TO_DASHBOARD_DRILLDOWN"
_SEARCH_INDEX = "kibanaSavedObjectMeta.searchSourceJSON.index"

Content = tuple[Json, list[Json]]  # with the references that it needs


def saved_objects(prefix: str) -> list[Json]:
    views = [_data_view(index_name(prefix, name)) for name in (DIAGNOSES, INCIDENTS)]
    return [*views, _triage(prefix), *(_dashboard(prefix, each) for each in DASHBOARDS)]


def dashboard_id(prefix: str, dashboard: Dashboard) -> str:
    return f"{prefix}-{dashboard.name}"


def ndjson(objects: Iterable[Json]) -> bytes:
    return b"".join(orjson.dumps(each) + b"\n" for each in objects)


def _data_view(name: str) -> Json:
    attributes = {
        "name": name,
        "title": f"{name}-*",
        "timeFieldName": "@timestamp",
        "allowNoIndex": True,  # a calm plant has no index of incidents
    }
    return _saved("index-pattern", name, attributes, [])


def _triage(prefix: str) -> Json:
    widths = {"cpsnet.status": 90, "cpsnet.level": 90, "cpsnet.cause": 120, "observer.name": 120}
    attributes = {
        "title": f"[{prefix}] Triage",
        "description": "Incidents, the open and the gravest first.",
        "columns": [*widths, "message", "source.ip", "cpsnet.wireshark_filter", "cpsnet.run"],
        "sort": [[field, "desc"] for field in ("cpsnet.status", "event.severity", "@timestamp")],
        "grid": {"columns": {field: {"width": width} for field, width in widths.items()}},
        "rowHeight": 2,
        "hideChart": False,
        "isTextBasedQuery": False,
        "kibanaSavedObjectMeta": _search_source(indexRefName=_SEARCH_INDEX),
    }
    view = reference("index-pattern", index_name(prefix, INCIDENTS), _SEARCH_INDEX)
    return _saved("search", f"{prefix}-triage", attributes, [view])


def _dashboard(prefix: str, dashboard: Dashboard) -> Json:
    controls, references = _controls(prefix, dashboard)
    panels = [_heading(prefix, dashboard)]
    for grid, panel in _laid_out(dashboard.panels, top=panels[0]["gridData"]["h"]):
        name = grid["i"]
        content, needs = _chart(prefix, panel) if isinstance(panel, Panel) else _list(prefix, name)
        panels.append({"gridData": grid, "panelIndex": name, "title": panel.title} | content)
        references += (each | {"name": f"{name}:{each['name']}"} for each in needs)
    options = {"useMargins": True, "syncColors": True, "syncCursor": True, "hidePanelTitles": False}
    attributes = {
        "title": f"[{prefix}] {dashboard.title}",
        "description": dashboard.description,
        "panelsJSON": _text(panels),
        "optionsJSON": _text(options),
        "controlGroupInput": controls,
        "kibanaSavedObjectMeta": _search_source(),
        "timeRestore": False,  # so that a range stays as one moves among the dashboards
        "version": 2,
    }
    return _saved("dashboard", dashboard_id(prefix, dashboard), attributes, references)


def _laid_out(panels: list[Panel | Triage], top: int) -> Iterator[tuple[Json, Panel | Triage]]:
    x, bottom = 0, top
    for number, panel in enumerate(panels):
        if x + panel.width > _GRID_COLUMNS:
            x, top = 0, bottom
        yield {"x": x, "y": top, "w": panel.width, "h": panel.height, "i": f"panel{number}"}, panel
        x, bottom = x + panel.width, max(bottom, top + panel.height)


def _heading(prefix: str, dashboard: Dashboard) -> Json:
    tabs = (
        f"**{each.title}**"
        if each is dashboard
        else f"[{each.title}](#/view/{dashboard_id(prefix, each)})"
        for each in DASHBOARDS
    )
    text = f"{' | '.join(tabs)}\n\n{dashboard.description}"
    markdown = {
        "title": "",
        "type": "markdown",
        "params": {"fontSize": 12, "openLinksInNewTab": False, "markdown": text},
        "uiState": {},
        "data": {"aggs": [], "searchSource": {"query": kql(""), "filter": []}},
    }
    return {
        "type": "visualization",
        "gridData": {"x": 0, "y": 0, "w": _GRID_COLUMNS, "h": 4, "i": "heading"},
        "panelIndex": "heading",
        "embeddableConfig": {"savedVis": markdown, "enhancements": {}},
    }


def _chart(prefix: str, panel: Panel) -> Content:
    attributes = panel.chart.attributes(index_name(prefix, panel.documents), panel.query)
    config: Json = {"attributes": attributes, "enhancements": {}}
    references = [*attributes["references"]]
    if panel.all_time:
        config["timeRange"] = {"from": "now-15y", "to": "now+1d"}
    if panel.leads_to_device:
        # Kibana passes the clicked name as a filter, so it is never parsed as a query.
        carried = {"useCurrentFilters": True, "useCurrentDateRange": True, "openInNewTab": False}
        action = {"factoryId": _DRILLDOWN, "name": "Show the device", "config": carried}
        event = {"eventId": "device", "triggers": ["FILTER_TRIGGER"], "action": action}
        config["enhancements"] = {"dynamicActions": {"events": [event]}}
        name = f"drilldown:{_DRILLDOWN}:device:dashboardId"
        references.append(reference("dashboard", dashboard_id(prefix, DEVICE), name))
    return {"type": "lens", "embeddableConfig": config}, references


def _list(prefix: str, panel: str) -> Content:
    name = f"panel_{panel}"
    content = {"type": "search", "embeddableConfig": {"enhancements": {}}, "panelRefName": name}
    return content, [reference("search", f"{prefix}-triage", name)]


def _controls(prefix: str, dashboard: Dashboard) -> Content:
    controls, references = {}, []
    for order, (field, title) in enumerate(dashboard.controls.items()):
        name = f"control{order}"
        controls[name] = {
            "type": "optionsListControl",
            "order": order,
            "grow": True,
            "width": "medium",
            "explicitInput": {"id": name, "fieldName": field, "title": title, "enhancements": {}},
        }
        view = index_name(prefix, DIAGNOSES)
        references.append(
            reference("index-pattern", view, f"controlGroup_{name}:optionsListDataView")
        )
    ignored = ("ignoreFilters", "ignoreQuery", "ignoreTimerange", "ignoreValidations")
    group = {
        "chainingSystem": "HIERARCHICAL",
        "controlStyle": "oneLine",
        "ignoreParentSettingsJSON": _text(dict.fromkeys(ignored, False)),
        "panelsJSON": _text(controls),
    }
    return group, references


def _saved(kind: str, identity: str, attributes: Json, references: list[Json]) -> Json:
    return {
        "type": kind,
        "id": identity,
        "attributes": attributes,
        "references": references,
        "managed": False,
        "coreMigrationVersion": "8.8.0",
        "typeMigrationVersion": _VERSIONS[kind],
    }


def _search_source(**more: str) -> Json:
    return {"searchSourceJSON": _text({"query": kql(""), "filter": []} | more)}


def _text(value: object) -> str:
    return orjson.dumps(value).decode()
