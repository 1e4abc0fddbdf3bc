from itertools import combinations
from urllib.parse import unquote

import orjson
import pytest

from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.connectors.inputs import open_recording
from cpsnet.connectors.kibana.links import run_link
from cpsnet.connectors.kibana.rule import detection_rule
from cpsnet.models.bundle import load_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.replay.testbed import simulate
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.documents import INCIDENTS, index_templates
from cpsnet.schema.messages import LIVE
from cpsnet.schema.settings import Settings
from cpsnet.streams.diagnosis import Diagnoser, scan_documents
from cpsnet.streams.offline import joined
from tests.connectors.kibana.queries import ask, exported, fields_of, searches

FITTING_TYPES = {
    "terms": {"keyword", "boolean", "ip"},
    "unique_count": {"keyword", "ip"},
    "date_histogram": {"date"},
    "average": {"long", "double"},
    "max": {"long", "double"},
}

# The keys at each place of a Kibana export that Elastic publishes, in elastic/elasticsearch-labs:
# supporting-blog-content/spotify-to-elasticsearch/kibana/dashboard.ndjson. A ? marks those that
# only some have, or that Kibana's source makes optional.
EXPORT = {
    "object": "type id attributes references managed coreMigrationVersion typeMigrationVersion",
    "dashboard": "title description panelsJSON optionsJSON kibanaSavedObjectMeta timeRestore "
    "version controlGroupInput",
    "controls": "chainingSystem controlStyle ignoreParentSettingsJSON panelsJSON",
    "control": "type order grow width explicitInput",
    "panel": "type gridData panelIndex embeddableConfig title? panelRefName?",
    "lens": "title visualizationType type references state",
    "state": "visualization query filters datasourceStates internalReferences adHocDataViews",
    "layer": "columns columnOrder incompleteColumns",
    "column": "label dataType operationType sourceField isBucketed scale params customLabel? "
    "filter?",
}


def assert_shaped(value, place):
    keys = EXPORT[place].split()
    assert {key for key in keys if "?" not in key} <= set(value) <= {k.strip("?") for k in keys}


def mapped_types(pattern):
    def walk(mapping, path):
        if "properties" not in mapping:
            return {path[1:]: mapping["type"]}
        fields = (walk(each, f"{path}.{name}") for name, each in mapping["properties"].items())
        return {name: kind for each in fields for name, kind in each.items()}

    return walk(index_templates()[pattern.removesuffix("-*")]["template"]["mappings"], "")


def dashboards():
    for (kind, _), each in exported("cpsnet").items():
        if kind == "dashboard":
            yield each, orjson.loads(each["attributes"]["panelsJSON"])


@pytest.mark.parametrize("search", list(searches("cpsnet")), ids=lambda search: search.name)
def test_every_field_is_mapped_with_a_fitting_type(search):
    types = mapped_types(search.pattern)
    filters = (
        column["filter"]["query"] for column in search.columns.values() if "filter" in column
    )
    for field in (*fields_of(" ".join([search.query, *filters])), *search.sorted_by):
        assert types[field] not in ("text", "object"), field
    assert set(search.shown) <= set(types)
    for column in search.columns.values():
        if column["operationType"] != "count":
            assert types[column["sourceField"]] in FITTING_TYPES[column["operationType"]], column


def test_the_objects_are_shaped_like_elastics_export():
    for each in exported("cpsnet").values():
        assert_shaped(each, "object")
    for dashboard, panels in dashboards():
        assert_shaped(dashboard["attributes"], "dashboard")
        assert_shaped(controls := dashboard["attributes"]["controlGroupInput"], "controls")
        for control in orjson.loads(controls["panelsJSON"]).values():
            assert_shaped(control, "control")
        for panel in panels:
            assert_shaped(panel, "panel")
            assert panel["panelIndex"] == panel["gridData"]["i"]
            if panel["type"] == "lens":
                assert_shaped(lens := panel["embeddableConfig"]["attributes"], "lens")
                assert_shaped(lens["state"], "state")
                (layer,) = lens["state"]["datasourceStates"]["formBased"]["layers"].values()
                assert_shaped(layer, "layer")
                for name, column in layer["columns"].items():
                    assert_shaped(column, "column")
                    assert repr(name) in repr(lens["state"]["visualization"])


def test_no_object_is_newer_than_the_oldest_kibana_that_we_name():
    # A saved search's 10.5.0 came with the density setting of Kibana 8.16.
    known_to_8_15 = {"index-pattern": (8, 0, 0), "search": (10, 4, 0), "dashboard": (10, 2, 0)}
    for (kind, _), each in exported("cpsnet").items():
        assert tuple(map(int, each["typeMigrationVersion"].split("."))) <= known_to_8_15[kind]


def test_every_reference_leads_to_an_object_of_the_same_prefix():
    objects = exported("plant2")
    assert all(identity.startswith("plant2-") for _, identity in objects)
    for each in objects.values():
        assert {(to["type"], to["id"]) for to in each["references"]} <= objects.keys()
    assert all(search.pattern.startswith("plant2-") for search in searches("plant2"))
    assert detection_rule("plant2")["rule_id"] != detection_rule("cpsnet")["rule_id"]
    for dashboard, panels in dashboards():
        names = {each["name"] for each in dashboard["references"]}
        assert {
            f"{p['panelIndex']}:{p['panelRefName']}" for p in panels if "panelRefName" in p
        } <= names


def test_no_panel_covers_another_or_leaves_the_grid():
    for _, panels in dashboards():
        cells = [
            {(x, y) for x in range(g["x"], g["x"] + g["w"]) for y in range(g["y"], g["y"] + g["h"])}
            for g in (panel["gridData"] for panel in panels)
        ]
        assert not any(one & other for one, other in combinations(cells, 2))
        assert max(x for each in cells for x, _ in each) == 47


def test_a_link_covers_whole_windows_and_keeps_its_run_as_text():
    settings = Settings(kibana={"url": "http://kibana", "public_url": "https://soc/s/plant/"})
    link = run_link(settings, "it's)&#!", 1_737_000_003 * 10**9, 1_737_000_099 * 10**9)
    page, state = link.split("?_g=")
    assert page == "https://soc/s/plant/app/dashboards#/view/cpsnet-overview"
    assert not set(state) & set("&#'()! ")
    assert "(cpsnet.run:'it!'s)&#!!')" in unquote(state)
    assert "time:(from:'2025-01-16T04:00:00.000Z',to:'2025-01-16T04:01:40.000Z')" in unquote(state)


@pytest.mark.servers
def test_every_search_finds_data_and_only_live_incidents_alert(search_url, prefix, tmp_path):
    server = SearchServer(
        Settings(elasticsearch={"url": search_url, "index_prefix": prefix}).elasticsearch
    )
    server.put_templates()
    outputs = list(joined(open_recording([simulate(tmp_path / "plant").folder])))
    predictor = Predictor(load_bundle())

    def store(documents):
        assert server.write(documents)[:2] == ([], [])
        server.call("POST", f"/{prefix}-*/_refresh")
        return {search.name: ask(server, search) for search in searches(prefix)}

    def documents_of(run):
        return scan_documents(outputs, Diagnoser("north", run, predictor, DetectionSettings()))

    assert store(list(documents_of("replayed")))["rule"][0] == 0
    first_incident = next(each for each in documents_of(LIVE) if each.index.startswith(INCIDENTS))
    answers = store([first_incident])
    assert answers["rule"][0] == answers["overview: Open incidents"][0] == 1
    for search in searches(prefix):
        hits, values = answers[search.name]
        empty = {search.columns[name].get("label") for name in values if not values[name]}
        assert hits and empty <= {"Called anomaly"}, search.name  # the model may name them all
    assert answers["replay: Confusion"][1]["y"][0] == "benign"
    for index in server.call("GET", f"/{prefix}-*/_settings"):
        server.call("DELETE", f"/{index}")
