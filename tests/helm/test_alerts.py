"""The alert rules in a real Prometheus, which scrapes a well release and then a sick one."""

import json
import re
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

import pytest
import yaml

from cpsnet.schema.classes import ATTACKS, UNKNOWN
from cpsnet.streams.diagnosis.findings import Cause
from tests.helm.cluster import PATIENCE_S, running
from tests.helm.tools import ROOT, program, render
from tests.servers.local import free_port

VALUES = {
    "gpu": {"enabled": True},
    "metrics": {"serviceMonitor": {"enabled": True}, "alertRules": {"enabled": True}},
}
WELL = """
cpsnet_feed_up{site="north",feed="packets"} 1
cpsnet_feed_up{site="north",feed="readings"} 0
cpsnet_watermark_delay_seconds{site="north"} 15
cpsnet_documents_total{outcome="stored"} RISING
cpsnet_documents_total{outcome="deferred"} 7
cpsnet_set_aside_total{reason="unrelated"} RISING
cpsnet_dead_letters_total 3
cpsnet_clock_skew_seconds{site="north"} -2
cpsnet_models_refused_total 0
cpsnet_model_info{backend="cuda-triton-fp16-graphs"} 1
"""
SICK = """
cpsnet_feed_up{site="north",feed="packets"} 0
cpsnet_watermark_delay_seconds{site="north"} 900
cpsnet_documents_total{outcome="deferred"} RISING
cpsnet_set_aside_total{reason="expired"} 5000
cpsnet_dead_letters_total RISING
cpsnet_clock_skew_seconds{site="north"} -90
cpsnet_models_refused_total RISING
cpsnet_model_info{backend="cpu-numba"} 1
"""


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        text = self.server.metrics.replace("RISING", str(next(self.server.rising)))
        self.send_response(200 if text else 503)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def rules():
    return render(VALUES)["PrometheusRule", "alerts"]["spec"]


def test_each_alert_has_its_entry_in_the_docs(rules):
    documented = re.findall(r"^\| `(Cpsnet\w+)` ", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert documented == [rule["alert"] for rule in rules["groups"][0]["rules"]]


def test_each_cause_of_an_incident_has_its_entry_in_the_docs():
    cells = re.findall(r"^\| [a-z_]+ \| (`.+?`) \|", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert set(re.findall(r"\w+", " ".join(cells))) == {*ATTACKS, UNKNOWN, *Cause}


@pytest.mark.servers
def test_each_alert_is_quiet_when_well_and_fires_when_sick(rules, tmp_path):
    exporter, address = ThreadingHTTPServer(("127.0.0.1", 0), Exporter), f"127.0.0.1:{free_port()}"
    exporter.metrics, exporter.rising = WELL, count(100)
    Thread(target=exporter.serve_forever, args=(0.01,), daemon=True).start()
    ours = {"namespace": "default", "service": "plant-cpsnet-metrics"}
    targets = [
        {"targets": [f"127.0.0.1:{exporter.server_port}"], "labels": ours | {"container": name}}
        for name in ("join", "scorer")
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "200ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "cpsnet", "static_configs": targets}],
    }
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'config.yaml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]

    def get(path):
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/api/v1/{path}") as answer:
            return json.load(answer)["data"]

    def wait_for(names):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            assert prometheus.poll() is None, (tmp_path / "log").read_text()
            alerts = (get("alerts") or {}).get("alerts", ())
            scraped = (get("query?query=count_over_time(up[1h])>4") or {}).get("result")
            if scraped and {alert["labels"]["alertname"] for alert in alerts} == names:
                # By default, an AlertmanagerConfig gets only the alerts of its own namespace.
                assert all(alert["labels"].get("namespace") == "default" for alert in alerts)
                return " ".join(alert["annotations"]["summary"] for alert in alerts)
            assert time.monotonic() < deadline, alerts
            time.sleep(0.3)

    names = {rule["alert"] for rule in rules["groups"][0]["rules"]}
    with exporter, running(command, tmp_path / "log") as prometheus:
        wait_for(set())
        exporter.metrics = SICK
        said = wait_for(names - {"CpsnetWorkerDown"})
        assert "No packets arrive from the site north" in said and "15m 0s late" in said
        exporter.metrics = ""
        gauges = {"CpsnetFeedDown", "CpsnetFallingBehind", "CpsnetClockSkew", "CpsnetGpuUnused"}
        wait_for(names - gauges - {"CpsnetRecordsLost"})
        exporter.shutdown()
