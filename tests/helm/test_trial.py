"""What can be said of the Compose file, the image and the workflow with no Docker engine."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from cpsnet.schema.settings import load_settings
from tests.helm.tools import ROOT, run


@pytest.fixture(scope="module")
def services():
    command = "--profile=tools", "config", "--format=json"
    return json.loads(run("docker-compose", *command, cwd=ROOT, env={}).stdout)["services"]


def test_the_trial_listens_only_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_trials_parts_name_each_other_rightly(services, monkeypatch):
    monkeypatch.setattr(os, "environ", services["scorer"]["environment"])
    settings = load_settings()
    given, (mounted,) = services["filebeat"]["environment"], services["filebeat"]["volumes"]
    text = Path(mounted["source"]).read_text()
    filebeat = yaml.safe_load(re.sub(r"\${(\w+):(.*?)}", lambda m: given.get(m[1], m[2]), text))
    output, (mqtt,) = filebeat["output.kafka"], filebeat["filebeat.inputs"]
    assert output["hosts"] == [settings.kafka.bootstrap_servers]
    assert output["hosts"][0] in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert settings.filebeat.topics == (output["topic"],)
    assert output["topic"] == services["filebeat-topic"]["command"][-1]
    assert mqtt["hosts"] == ["tcp://mosquitto:1883"]
    assert mqtt["fields"]["site"] == settings.sites[0].name
    password = settings.elasticsearch.password.get_secret_value()
    assert password == services["elasticsearch"]["environment"]["ELASTIC_PASSWORD"]
    assert f"elastic:{password}" in services["kibana-login"]["command"]


def test_the_image_is_built_from_every_folder_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {f"!{folder}/" for folder in project["tool"]["setuptools"]["package-dir"].values()}
    assert folders <= set((ROOT / ".dockerignore").read_text().split())


def test_actionlint_accepts_the_workflow():
    assert run("actionlint", *ROOT.glob(".github/workflows/*.yml"), cwd=ROOT).stdout == ""
