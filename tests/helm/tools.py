"""Helm, Kubernetes and the other programs that judge our deployment files, from conda-forge."""

import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import yaml

from tests.servers.fixtures import or_skip
from tests.servers.install import CACHE, _install

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
REQUIRED = {"kafka": {"bootstrapServers": "kafka:9092"}, "elasticsearch": {"url": "http://es:9200"}}
EVERYTHING = yaml.safe_load((ROOT / "tests/helm/everything.yaml").read_text())

_KUBERNETES = "1.34.3"
_PACKAGES = (
    f"kubernetes-server={_KUBERNETES}",
    f"kubernetes-client={_KUBERNETES}",
    "kubernetes-helm=4.2.0",
    "etcd=3.4.16",
    "prometheus=2.34.0",
    "docker-compose=5.5.1",
    "actionlint=1.7.12",
)


@contextmanager
def _installed():
    folder = CACHE / f"kubernetes-{_KUBERNETES}"
    _install(folder, "micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *_PACKAGES)
    yield folder / "bin"


@cache
def program(name):
    with or_skip(_installed()) as folder:
        return folder / name


def run(name, *arguments, check=True, **options):
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def merged(*layers):
    result = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if nested else value
    return result


def template(values, *arguments, release="plant", check=True):
    text = yaml.safe_dump(merged(REQUIRED, values))
    command = "template", release, CHART, "--values=-", *arguments
    return run("helm", *command, input=text, check=check)


def render(values, *arguments, release="plant"):
    """The chart's objects, by kind and by their name after the release's."""
    objects = filter(None, yaml.safe_load_all(template(values, *arguments, release=release).stdout))
    return {
        (each["kind"], each["metadata"]["name"].removeprefix(f"{release}-cpsnet-")): each
        for each in objects
    }


def pods(objects):
    """Each workload's pod, by its component."""
    found = {}
    for (kind, _), each in objects.items():
        if kind == "CronJob":
            each = each["spec"]["jobTemplate"]
        if pod := each if kind == "Pod" else each.get("spec", {}).get("template"):
            found[pod["metadata"]["labels"]["app.kubernetes.io/component"]] = pod
    return found
