"""The services as separate processes, on real servers, under a prefix of their own."""

import multiprocessing
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import orjson
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.connectors.kafka.clients import connect
from cpsnet.connectors.kafka.cluster import create_topics
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.errors import ServerError
from cpsnet.schema.settings import Settings
from tests.servers.outcome import Outcome

PATIENCE_S = 300  # only a failure waits this long, so it can suit the busiest machine
PROGRAMS = Path(sys.executable).parent


def _variables(values, name="CPSNET"):
    if isinstance(values, dict):
        joint = "_" if name == "CPSNET" else "__"
        parts = (_variables(value, name + joint + key.upper()) for key, value in values.items())
        return {name: value for part in parts for name, value in part.items()}
    return {name: orjson.dumps(values).decode() if isinstance(values, list) else str(values)}


def _run_warm(*arguments):
    from tests.servers import warm

    warm.run(*arguments)


class _Forked(multiprocessing.get_context("forkserver").Process):
    """With the part of `Popen`'s interface that we use."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


class Service:
    """A `cold` one is the installed command; the others fork from a process with its imports."""

    def __init__(self, command, environment, log, cold):
        self.log, self.expected_to_run = log, True
        with log.open("w") as output:
            if cold:
                self.process = subprocess.Popen(
                    [PROGRAMS / "cpsnet", command], env=environment, stdout=output, stderr=output
                )
            else:
                multiprocessing.set_forkserver_preload([__name__, "tests.servers.warm"])
                self.process = _Forked(target=_run_warm, args=(command, environment, log))
                self.process.start()

    def signal(self, number):
        os.kill(self.process.pid, number)

    def events(self, containing=""):
        lines = self.log.read_text().split("\n")[:-1]
        logged = [orjson.loads(line) for line in lines if line.startswith("{")]
        return [event for event in logged if containing in event["event"]]

    def get(self, path):
        """The status and text; status zero while it is not listening."""
        if not (listening := self.events("listening")):
            return 0, ""
        try:
            url = f"http://127.0.0.1:{listening[0]['port']}{path}"
            with urllib.request.urlopen(url, timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def memory_mb(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def kill(self):
        self.expected_to_run = False
        self.process.kill()
        self.process.wait()

    def stop(self):
        """It must end cleanly on SIGTERM."""
        self.expected_to_run = False
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log.read_text()


class Deployment:
    """`values` are its settings. Processes see them as they are when they start."""

    def __init__(self, kafka_address, search_url, prefix, folder):
        self.folder, self.services, self._prefix = folder, [], prefix
        self.values = {
            "kafka": {
                "bootstrap_servers": kafka_address,
                "topic_prefix": prefix,
                "session_timeout_s": 6,
            },
            "elasticsearch": {"url": search_url, "index_prefix": prefix},
            "filebeat": {"topics": [f"{prefix}-filebeat"]},
            "service": {"checkpoint_interval_s": 1, "feed_silence_s": 3600},
        }
        self.settings = Settings(**self.values)
        """For the test's own clients, which no fault is meant to hit."""
        self.topics = Topics(self.settings)
        self.search = SearchServer(self.settings.elasticsearch)
        self.admin = connect(AdminClient, self.settings.kafka, {})
        self._groups = {
            group: Reader(self.settings.kafka, group)
            for group in (self.topics.join_group, self.topics.scorer_group)
        }
        self.reader = self._groups[self.topics.join_group]

    def __enter__(self):
        topic = self.topics.filebeat[0]
        self.admin.create_topics([NewTopic(topic, 3)])[topic].result()
        self.search.put_templates()
        self.set_sites(["default"])
        return self

    def __exit__(self, *_):
        for service in self.services:
            service.kill()
            print(f"--- {service.log.name}\n{service.log.read_text()[-4000:]}")
        self.admin.delete_topics([*self.topics.ours, *self.topics.filebeat])
        for index in self.search.call("GET", f"/{self._prefix}-*/_settings"):
            self.search.call("DELETE", f"/{index}")

    def set_sites(self, names, **site):
        self.values["sites"] = [{"name": name} | site for name in names]
        self.settings = self.settings.model_copy(update={"sites": Settings(**self.values).sites})
        self.topics = Topics(self.settings)
        create_topics(self.settings)
        self.producer = Producer(self.settings, PATIENCE_S)

    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CPSNET_")}
        return inherited | {"OMP_NUM_THREADS": "1"} | _variables(self.values)

    def start(self, command, *, cold=False):
        log = self.folder / f"{command}-{len(self.services)}.log"
        self.services.append(Service(command, self.environment(), log, cold))
        return self.services[-1]

    def run(self, program, *arguments, check=True):
        command = [PROGRAMS / program, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment(), capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def wait_until(self, condition, every_s=0.3):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            for service in self.services:
                ended = service.expected_to_run and service.process.poll() is not None
                assert not ended, f"{service.log.name} ended"
            assert time.monotonic() < deadline, "it never came to pass"
            time.sleep(every_s)
        return result

    def lag(self, group, topic):
        """Records after the group's last commit, which follows its last checkpoint."""
        reader = self._groups[group]
        extents = {place: reader.extent(place) for place in reader.places([topic])}
        return sum(end - (reader.committed(p) or first) for p, (first, end) in extents.items())

    def scorer_lag(self):
        return self.lag(self.topics.scorer_group, self.topics.windows)

    def records(self, topic, partition=0):
        return list(self.reader.read(Place(topic, partition)))

    def dead_letters(self):
        letters = self.records(self.topics.dead_letters)
        return [{k: v.decode() for k, v in letter.headers()} for letter in letters]

    def documents(self, kind, site="default", run=None):
        found, query = [], self._query(site, run) | {"size": 5000, "sort": ["_doc"]}
        self.search.call("POST", f"/{self._prefix}-{kind}*/_refresh")
        page = self.search.call("POST", f"/{self._prefix}-{kind}*/_search?scroll=2m", query)
        while hits := page["hits"]["hits"]:
            found += [hit["_source"] for hit in hits]
            if len(hits) < query["size"]:
                break
            scroll = {"scroll": "2m", "scroll_id": page["_scroll_id"]}
            page = self.search.call("POST", "/_search/scroll", scroll)
        if "_scroll_id" in page:
            self.search.call("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
        return found

    def count(self, kind="diagnoses", site="default", run=None):
        # An index that is being created refuses searches for a moment.
        with suppress(ServerError):
            self.search.call("POST", f"/{self._prefix}-{kind}*/_refresh")
            path = f"/{self._prefix}-{kind}*/_count"
            return self.search.call("POST", path, self._query(site, run))["count"]
        return 0

    def outcome(self, diagnoses, site="default", run=None):
        """What is stored, once there are so many diagnoses and the scorer has no more to do."""
        self.wait_until(lambda: self.count("diagnoses", site, run) >= diagnoses, every_s=1)
        self.wait_until(lambda: not self.scorer_lag())
        return Outcome.of(*(self.documents(kind, site, run) for kind in Outcome._fields))

    def assert_stores(self, expected, site="default", run=None):
        self.outcome(len(expected.diagnoses), site, run).assert_equals(expected)

    def replay(self, *arguments):
        """Gives the run's id."""
        return self.run("replay", "files", *arguments).stdout.split(" as run ")[1].split()[0]

    def summary(self, run, site="default"):
        self.wait_until(lambda: self.count("runs", site, run), every_s=1)
        return self.documents("runs", site, run)[0]["cpsnet"]

    def _query(self, site, run):
        chosen = {"term": {"cpsnet.run": run}} if run else {"term": {"cpsnet.replay": False}}
        return {"query": {"bool": {"filter": [{"term": {"observer.name": site}}, chosen]}}}
