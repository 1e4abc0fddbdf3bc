"""Reads our saved objects back as Kibana would, into the searches that they stand for."""

import re
from typing import NamedTuple

import orjson

from cpsnet.connectors.kibana.rule import detection_rule
from cpsnet.connectors.kibana.saved_objects import ndjson, saved_objects

_OPERATIONS = {"average": "avg", "max": "max", "unique_count": "cardinality"}
_OUR_KQL = re.compile(r"( ?(and|not|[@\w.]+:(\*|\w+|\(\w+( or \w+)+\))))*")


class Search(NamedTuple):
    name: str
    pattern: str
    query: str  # in KQL
    columns: dict  # of a chart, in their order
    shown: tuple = ()
    sorted_by: tuple = ()


def exported(prefix):
    lines = ndjson(saved_objects(prefix)).splitlines()
    return {(each["type"], each["id"]): each for each in map(orjson.loads, lines)}


def searches(prefix):
    """One for each chart, control, saved search and rule."""
    objects = exported(prefix)

    def pattern(holder, name):
        (found,) = (each for each in holder["references"] if each["name"] == name)
        return objects[found["type"], found["id"]]["attributes"]["title"]

    for (kind, identity), each in objects.items():
        attributes, identity = each["attributes"], identity.removeprefix(f"{prefix}-")
        if kind == "search":
            source = orjson.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])
            order = tuple(field for field, _ in attributes["sort"])
            view, query = pattern(each, source["indexRefName"]), source["query"]["query"]
            yield Search(identity, view, query, {}, tuple(attributes["columns"]), order)
        if kind != "dashboard":
            continue
        for name, control in orjson.loads(attributes["controlGroupInput"]["panelsJSON"]).items():
            view = pattern(each, f"controlGroup_{name}:optionsListDataView")
            field = control["explicitInput"]["fieldName"]
            terms = {"operationType": "terms", "sourceField": field, "params": {"size": 10}}
            yield Search(f"{identity}: {field}", view, "", {name: terms})
        for panel in orjson.loads(attributes["panelsJSON"]):
            if panel["type"] == "lens":
                state = panel["embeddableConfig"]["attributes"]["state"]
                ((name, layer),) = state["datasourceStates"]["formBased"]["layers"].items()
                view = pattern(each, f"{panel['panelIndex']}:indexpattern-datasource-layer-{name}")
                columns = {name: layer["columns"][name] for name in layer["columnOrder"]}
                title = panel["title"] or columns["measure0"]["label"]
                yield Search(f"{identity}: {title}", view, state["query"]["query"], columns)

    rule = detection_rule(prefix)
    mapped = (each["field"] for each in (*rule["severity_mapping"], *rule["risk_score_mapping"]))
    shown = (*rule["investigation_fields"]["field_names"], rule["rule_name_override"], *mapped)
    yield Search("rule", *rule["index"], rule["query"], {}, shown, (rule["timestamp_override"],))


def fields_of(query):
    return re.findall(r"([@\w.]+):", query)


def ask(server, search):
    """How many documents fit, and each column's values: its buckets' keys, or its measures."""
    aggregations = {}
    for name, column in reversed(search.columns.items()):
        operation, field = column["operationType"], {"field": column["sourceField"]}
        if operation == "terms":
            params = column["params"]
            terms = field | {"size": params["size"]}
            if "orderBy" in params:
                aggregations["order"] = _measure(search.columns[params["orderBy"]["columnId"]])
                terms["order"] = {"order": params["orderDirection"]}
            aggregations = {name: {"terms": terms, "aggs": aggregations}}
        elif operation == "date_histogram":
            histogram = field | {"fixed_interval": "1m", "min_doc_count": 1}
            aggregations = {name: {"date_histogram": histogram, "aggs": aggregations}}
        else:
            aggregations[name] = _measure(column)
    order = [{field: "desc"} for field in search.sorted_by]
    body = {"size": 1, "query": _lucene(search.query), "aggs": aggregations, "sort": order}
    answer = server.call("POST", f"/{search.pattern}/_search?track_total_hits=true", body)
    assert not answer["_shards"]["failed"]
    values = {name: [] for name in search.columns}
    _gather(answer.get("aggregations", {}), values)
    return answer["hits"]["total"]["value"], values


def alerted(server, prefix):
    """The ids that one run of the rule finds. Kibana pages by time alone, a hundred at once."""
    rule = detection_rule(prefix)
    time = rule["timestamp_override"]
    within = {"range": {time: {"gte": rule["from"], "lte": rule.get("to", "now")}}}
    query = {"bool": {"filter": [_lucene(rule["query"]), within]}}
    body = {"size": 100, "query": query, "sort": [time, "@timestamp"]}
    path, found = f"/{','.join(rule['index'])}", []
    server.call("POST", f"{path}/_refresh")
    while hits := server.call("POST", f"{path}/_search", body)["hits"]["hits"]:
        found += (hit["_id"] for hit in hits)
        body["search_after"] = hits[-1]["sort"]
    return found


def _measure(column):
    if column["operationType"] == "count":
        return {"filter": _lucene(column.get("filter", {}).get("query", ""))}
    return {_OPERATIONS[column["operationType"]]: {"field": column["sourceField"]}}


def _gather(level, values):
    for name in values.keys() & level.keys():
        for bucket in level[name].get("buckets", ()):
            values[name].append(bucket.get("key_as_string", bucket["key"]))
            _gather(bucket, values)
        if measure := level[name].get("value") or level[name].get("doc_count"):
            values[name].append(measure)


def _lucene(query):
    """The little of KQL that we use differs from Lucene's syntax only in its capitals."""
    assert _OUR_KQL.fullmatch(query), query
    capitals = re.sub(r"\b(and|or|not)\b", lambda word: word[0].upper(), query)
    return {"query_string": {"query": capitals}} if query else {"match_all": {}}
