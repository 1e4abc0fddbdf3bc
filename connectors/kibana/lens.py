"""Lens charts as Kibana 8.15 exports them. Later versions migrate that form on import."""

from typing import Any, Literal, NamedTuple

Json = dict[str, Any]

LAYER = "layer"
_BUCKETS = ("date_histogram", "terms")


class Chart(NamedTuple):
    kind: str
    columns: dict[str, Json]  # buckets from the outside in, then measures
    layout: Json

    def attributes(self, data_view: str, query: str) -> Json:
        layer = {"columns": self.columns, "columnOrder": [*self.columns], "incompleteColumns": {}}
        return {
            "title": "",
            "type": "lens",
            "visualizationType": self.kind,
            "references": [
                reference("index-pattern", data_view, f"indexpattern-datasource-layer-{LAYER}")
            ],
            "state": {
                "visualization": self.layout,
                "query": kql(query),
                "filters": [],
                "datasourceStates": {"formBased": {"layers": {LAYER: layer}}},
                "internalReferences": [],
                "adHocDataViews": {},
            },
        }


def kql(query: str) -> Json:
    return {"query": query, "language": "kuery"}


def reference(kind: str, target: str, name: str) -> Json:
    return {"type": kind, "id": target, "name": name}


def count(label: str, *, where: str = "") -> Json:
    column = _column("count", "___records___", label, "number", "ratio", {"emptyAsNull": False})
    return column | ({"filter": kql(where)} if where else {})


def distinct(field: str, label: str) -> Json:
    return _column("unique_count", field, label, "number", "ratio", {"emptyAsNull": False})


def statistic(operation: Literal["average", "max"], field: str, label: str) -> Json:
    return _column(operation, field, label, "number", "ratio", {"emptyAsNull": True})


def top(size: int, field: str, label: str) -> Json:
    """The values with the highest first measure."""
    params = {
        "size": size,
        "orderBy": {"type": "column", "columnId": "measure0"},
        "orderDirection": "desc",
        "otherBucket": False,
        "missingBucket": False,
        "parentFormat": {"id": "terms"},
    }
    return _column("terms", field, label, "string", "ordinal", params)


def time() -> Json:
    params = {"interval": "auto", "includeEmptyRows": True, "dropPartials": False}
    return _column("date_histogram", "@timestamp", "Time", "date", "interval", params)


def number(measure: Json) -> Chart:
    return Chart("lnsMetric", _measures(measure), _in_layer(metricAccessor="measure0"))


def table(rows: list[Json], *measures: Json) -> Chart:
    columns = {f"row{place}": row for place, row in enumerate(rows)} | _measures(*measures)
    shown = [{"columnId": name, "isTransposed": False} for name in columns]
    return Chart("lnsDatatable", columns, _in_layer(columns=shown))


def timeline(
    style: Literal["line", "bar_stacked", "bar_percentage_stacked"], split: Json, *measures: Json
) -> Chart:
    values = _measures(*measures)
    layer = _in_layer(seriesType=style, xAccessor="x", splitAccessor="split", accessors=[*values])
    layout = {
        "legend": {"isVisible": True, "position": "right"},
        "valueLabels": "hide",
        # Joins the points where Kibana picks buckets shorter than our windows.
        "fittingFunction": "Linear",
        "emphasizeFitting": True,
        "axisTitlesVisibilitySettings": {"x": False, "yLeft": False, "yRight": False},
        "preferredSeriesType": style,
        "layers": [layer],
    }
    return Chart("lnsXY", {"split": split, "x": time()} | values, layout)


def heat_map(rows: Json, across: Json, measure: Json) -> Chart:
    is_matrix = across["operationType"] == "terms"
    grid = {
        "type": "heatmap_grid",
        "isCellLabelVisible": is_matrix,
        "isXAxisLabelVisible": True,
        "isYAxisLabelVisible": True,
        "isXAxisTitleVisible": is_matrix,
        "isYAxisTitleVisible": is_matrix,
    }
    layout = _in_layer(
        shape="heatmap",
        xAccessor="x",
        yAccessor="y",
        valueAccessor="measure0",
        legend={"type": "heatmap_legend", "isVisible": True, "position": "right"},
        gridConfig=grid,
    )
    blank_for_none = measure | {"params": {"emptyAsNull": True}}
    return Chart("lnsHeatmap", {"y": rows, "x": across} | _measures(blank_for_none), layout)


def _column(operation: str, field: str, label: str, kind: str, scale: str, params: Json) -> Json:
    return {
        "operationType": operation,
        "sourceField": field,
        "label": label,
        "customLabel": True,
        "dataType": kind,
        "scale": scale,
        "isBucketed": operation in _BUCKETS,
        "params": params,
    }


def _measures(*measures: Json) -> dict[str, Json]:
    return {f"measure{place}": measure for place, measure in enumerate(measures)}


def _in_layer(**layout: Any) -> Json:
    return {"layerId": LAYER, "layerType": "data"} | layout
