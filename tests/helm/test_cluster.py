import pytest

from tests.helm.cluster import RESTRICTED, api_server
from tests.helm.tools import EVERYTHING, merged, template

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def gate(cluster, values, *options, release="gated"):
    """Helm itself only prints Pod Security's warnings."""
    manifests = template(values, f"--namespace={RESTRICTED}", release=release).stdout
    command = "apply", "--dry-run=server", "--validate=strict", "--filename=-", *options
    return cluster.kubectl(*command, input=manifests, check=False)


def pod_templates(cluster):
    deployments = cluster.get("deployments")["items"]
    return {each["metadata"]["name"]: each["spec"]["template"] for each in deployments}


def test_it_installs_upgrades_and_rolls_back(cluster):
    status, said, before_setup = cluster.deploy({"replay": {"enabled": True}})
    assert status == 0, said
    assert "helm test plant" in said
    assert [each["metadata"]["name"] for each in before_setup] == ["plant-cpsnet-setup"]
    first = pod_templates(cluster)
    assert set(first) == {"plant-cpsnet-join", "plant-cpsnet-scorer"}

    # It changes the replay's pod too, which a Job does not allow.
    changed = {
        "replay": {"enabled": True, "args": ["datasense", "--speed", "max"]},
        "sites": [{"name": "default"}, {"name": "south"}],
        "networkPolicy": {"enabled": True},
    }
    status, said, _ = cluster.deploy(changed, setup_succeeds=False)
    assert (status, pod_templates(cluster)) == (1, first), said

    status, said, before_setup = cluster.deploy(changed)
    assert status == 0, said
    hooks = {e["kind"]: e for e in before_setup if e["metadata"]["name"] == "plant-cpsnet-setup"}
    assert "south" in hooks["ConfigMap"]["data"]["settings.toml"]
    assert "NetworkPolicy" in hooks
    assert all(pod != first[name] for name, pod in pod_templates(cluster).items())

    cluster.helm("rollback", "plant", 1)
    assert pod_templates(cluster) == first
    assert "south" not in cluster.get("configmap", "plant-cpsnet-settings")["data"]["settings.toml"]

    cluster.helm("uninstall", "plant", "--wait")
    assert cluster.get("all,configmaps,networkpolicies,poddisruptionbudgets")["items"] == []


@pytest.mark.parametrize(
    ("values", "release"),
    [({}, "gated"), (EVERYTHING, "2027.long-" + "x" * 43)],
    ids=["bare", "all"],
)
def test_it_passes_the_restricted_gate_with_the_tap_off(cluster, values, release):
    done = gate(cluster, values, "--warnings-as-errors", release=release)
    assert done.returncode == 0, done.stderr


def test_the_tap_is_valid_and_breaks_the_gate_only_where_capture_must(cluster):
    done = gate(cluster, merged(EVERYTHING, {"tap": {"enabled": True, "interface": "eth1"}}))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("daemonset.apps/") == 2
    assert all(word in done.stderr for word in ("hostNetwork", "NET_RAW", "PrivilegeEscalation"))
    assert not any(word in done.stderr for word in ("runAsNonRoot", "seccomp", "volume"))
