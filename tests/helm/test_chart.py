import json
import shutil
import tomllib
from base64 import b64decode

import pytest
import yaml

from cpsnet.schema.settings import Settings
from helm.values_schema import values_schema
from tests.helm.tools import CHART, EVERYTHING, REQUIRED, ROOT, merged, pods, render, run, template

TAP = {"tap": {"enabled": True, "interface": "eth1"}}


def settings_of(objects):
    return Settings(**tomllib.loads(objects["ConfigMap", "settings"]["data"]["settings.toml"]))


def secrets_of(pod):
    volumes = pod["spec"]["volumes"]
    sources = [s for volume in volumes for s in volume.get("projected", {}).get("sources", ())]
    return {source["secret"]["name"] for source in sources if "secret" in source}


def test_the_values_schema_is_current():
    stored = (CHART / "values.schema.json").read_text()
    assert json.loads(stored) == json.loads(values_schema()), "run: python -m helm.values_schema"


def test_the_chart_is_for_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_helm_lints_it_clean():
    run("helm", "lint", "--strict", CHART, "--values", ROOT / "tests/helm/everything.yaml")


def test_two_values_give_the_defaults_of_the_settings():
    objects = render({})
    assert settings_of(objects) == Settings(
        kafka={"bootstrap_servers": "kafka:9092"}, elasticsearch={"url": "http://es:9200"}
    )
    assert set(pods(objects)) == {"join", "scorer", "setup", "retention", "doctor"}
    assert "nvidia" not in str(objects)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"kafka": {"bootstrapServers": ""}}, "set kafka.bootstrapServers"),
        ({"elasticsearch": {"url": ""}}, "set elasticsearch.url"),
        ({"elasticsearch": {"url": "https://me:secret@es"}}, "/elasticsearch/url"),
        ({"kafka": {"bootstrapServer": "a"}}, "bootstrapServer"),
        ({"kafka": {"password": {"secrets": "a"}}}, "secrets"),
        ({"scorer": {"resources": {"limit": {}}}}, "limit"),
        ({"sites": [{"name": "a", "readingFrom": "packets"}]}, "readingFrom"),
        ({"sites": [{"tap": {"iface": "eth1"}}]}, "iface"),
        ({"settings": {"detection": {"close_after": 60}}}, "close_after"),
        ({"settings": {"detection": {"suppressions": [{"reason": "a"}]}}}, "until"),
        ({"settings": {"kafka": {"password": "in the clear"}}}, "password"),
        ({"filebeat": {"topics": ["a b"]}}, "/filebeat/topics"),
        ({"kafka": {"username": "me"}}, "kafka.password.secret"),
        ({"tap": {"enabled": True}}, "set tap.interface"),
        (TAP | {"sites": [{"name": "Werk Süd"}]}, "sites[0].tap.nodeSelector"),
        ({"autoscaling": {"enabled": True}}, "metrics.serviceMonitor.enabled"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    done = template(values, check=False)
    assert done.returncode and named in done.stderr


def test_text_and_numbers_reach_the_settings_unchanged():
    name = 'Werk "Süd": #1 \\ {{ .Release }} $(HOME)'
    sites = [{"name": name}, {"name": "no"}, {"name": "007"}]
    settings = settings_of(render(EVERYTHING | {"sites": sites}))
    assert [site.name for site in settings.sites] == [name, "no", "007"]
    assert settings.detection.sensor_trust_s == 2_000_000
    assert settings.detection.maintenance[0].reason == "a: b\n#c"


def test_the_example_in_the_docs_works():
    example = (ROOT / "docs/deploy.md").read_text().split("```yaml")[1].split("```")[0]
    assert settings_of(render(yaml.safe_load(example))).detection.close_after_s == 60


def test_an_inventory_keeps_its_bytes(tmp_path):
    saved = "name;ip\r\nKühler;10.0.0.5\r\n".encode("utf-16")
    (tmp_path / "devices.csv").write_bytes(saved)
    objects = render({}, f"--set-file=sites[0].devices={tmp_path / 'devices.csv'}")
    (site,) = settings_of(objects).sites
    assert site.name == "default"
    assert b64decode(objects["ConfigMap", "settings"]["binaryData"][site.devices.name]) == saved


@pytest.mark.parametrize(
    ("change", "rolled"),
    [
        ({"sites": [{"name": "a", "devices": "name\nkiln"}]}, {"join"}),
        ({"settings": {"detection": {"close_after_s": 60}}}, {"join", "scorer"}),
        ({"kafka": {"topicPrefix": "other"}}, {"join", "scorer", "tap"}),
    ],
)
def test_a_change_rolls_the_pods_that_read_it(change, rolled):
    values = TAP | {"sites": [{"name": "a", "devices": "name\noven"}]}
    before, after = pods(render(values)), pods(render(values | change))
    assert {name for name in before if before[name] != after[name]} == rolled


def test_a_pod_has_only_the_secrets_that_it_uses():
    found = {name: secrets_of(pod) for name, pod in pods(render(EVERYTHING | TAP)).items()}
    kafka = {"kafka-login", "kafka-certificate"}
    assert found["join"] == found["tap"] == found["replay"] == kafka
    assert found["scorer"] == kafka | {"search-key", "search-ca"}
    assert found["retention"] == {"search-admin", "search-ca"}
    assert found["setup"] == {"kafka-admin", "kafka-certificate", "search-admin", "search-ca"}


def test_one_switch_gives_the_scorer_alone_a_gpu():
    containers = {name: p["spec"]["containers"][0] for name, p in pods(render(EVERYTHING)).items()}
    scorer = containers.pop("scorer")
    assert scorer["resources"]["limits"]["nvidia.com/gpu"] == 1
    (image,) = {container["image"] for container in containers.values()}
    assert image.startswith("registry.example:5000/ot/cpsnet:")
    assert scorer["image"] == f"{image}-cuda"
    assert "nvidia" not in str(containers)


def test_each_site_has_its_own_tap():
    own = {"interface": "ens2", "nodeSelector": {"hall": "2"}}
    sites = [{"name": "a"}, {"name": "b", "tap": {"enabled": False}}, {"name": "c", "tap": own}]
    taps = [
        each["spec"]["template"]["spec"]
        for (kind, _), each in render(TAP | {"sites": sites}).items()
        if kind == "DaemonSet"
    ]
    assert [(tap["nodeSelector"], *tap["containers"][0]["args"][1:3]) for tap in taps] == [
        ({"cpsnet/tap": "a"}, "--site=a", "--interface=eth1"),
        ({"hall": "2"}, "--site=c", "--interface=ens2"),
    ]


def test_the_network_policy_lets_out_the_servers_ports():
    policy = render(EVERYTHING)["NetworkPolicy", "pods"]["spec"]
    ports = {port["port"] for rule in policy["egress"] for port in rule["ports"]}
    assert ports == {53, 9093, 9092, 443, 5601, 9200}


def test_autoscaling_owns_the_replicas_and_stops_at_the_partitions():
    scaling = {
        "autoscaling": {"enabled": True, "prometheusUrl": "http://prometheus"},
        "metrics": {"serviceMonitor": {"enabled": True}},
    }
    objects = render(merged(EVERYTHING, scaling))
    scaled = objects["ScaledObject", "join"]["spec"]
    assert scaled["scaleTargetRef"]["name"] == objects["Deployment", "join"]["metadata"]["name"]
    assert (scaled["minReplicaCount"], scaled["maxReplicaCount"]) == (2, 4)
    assert "replicas" not in objects["Deployment", "join"]["spec"]


def test_large_numbers_keep_their_digits():
    replay = {"enabled": True, "args": ["datasense", "--seed", 20270104, "--speed", 0.5]}
    marks = {"podLabels": {"build": 20270104}, "podAnnotations": {"build": 20270104}}
    pod = pods(render({"replay": replay} | marks))["replay"]
    assert pod["spec"]["containers"][0]["args"] == list(map(str, replay["args"]))
    assert {pod["metadata"][kind]["build"] for kind in ("labels", "annotations")} == {"20270104"}


def test_a_parent_chart_can_switch_it_on_and_off(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/cpsnet")
    child = {"name": "cpsnet", "version": "*", "condition": "cpsnet.enabled"}
    parent = {"apiVersion": "v2", "name": "plant", "version": "1.0.0", "dependencies": [child]}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(parent))
    for enabled in (True, False):
        values = {"global": {"plant": "north"}, "cpsnet": REQUIRED | {"enabled": enabled}}
        done = run("helm", "template", tmp_path, "--values=-", input=yaml.safe_dump(values))
        assert ("kind: Deployment" in done.stdout) == enabled
