"""Real servers as child processes, on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.servers.install import kafka_jars, opensearch_prefix

# Quick to start and small, at some cost in peak speed.
_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LocalServer:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cpsnet-server-"))
        self.port = free_port()
        self._process = None

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder)

    def stop(self):
        self._process.terminate()
        self._process.wait(120)

    def _run(self, command, answers, **options):
        log = self.folder / "server.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        deadline = time.monotonic() + 400
        while not answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.3)


class LocalKafka(LocalServer):
    """`listeners` maps more listeners' names to their protocols; `ports` says where they are."""

    def __init__(self, listeners=None, properties=None, format_options=()):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.ports = {name: free_port() for name in protocols} | {"PLAINTEXT": self.port}
        self._format_options = format_options
        self._properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://127.0.0.1:{p}" for name, p in self.ports.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.backoff.ms": 2000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.index.size.max.bytes": 1 << 20,
            "broker.session.timeout.ms": 60_000,  # a busy machine must not fence its one broker
        } | (properties or {})

    def prepare(self):
        config = self.folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        self._java = ["java", "-Xmx512m", *_JVM, "-cp", f"{kafka_jars()}/*"]
        storage = ["kafka.tools.StorageTool", "format", "-t", "Y3BzbmV0LXRlc3RzLTAwMQ", "-c"]
        command = [*self._java, *storage, config, *self._format_options]
        subprocess.run(command, check=True, capture_output=True)

    def start(self):
        self._run(
            [*self._java, "kafka.Kafka", self.folder / "server.properties"],
            lambda: "Kafka Server started" in (self.folder / "server.log").read_text(),
        )


class LocalSearch(LocalServer):
    def __init__(self):
        super().__init__()
        self.address = f"http://127.0.0.1:{self.port}"

    def prepare(self):
        # A private copy, since it refuses to run as root and nobody else can read root's cache.
        prefix = opensearch_prefix()
        shutil.copytree(prefix / "libexec/opensearch", self.folder / "home", copy_function=_link)
        shutil.copytree(prefix / "lib/jvm", self.folder / "lib/jvm", copy_function=_link)
        for library in (prefix / "lib").glob("lib[zsg]*.so*"):
            _link(library, self.folder / "lib" / library.name)
        for name in ("plugins", "logs", "data"):
            (self.folder / "home" / name).mkdir(exist_ok=True)
        options = self.folder / "home/config/jvm.options"
        kept = [line for line in options.read_text().splitlines() if "G1" not in line]
        options.unlink()
        options.write_text("\n".join(line for line in kept if "PreTouch" not in line) + "\n")
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self._user:
            for folder, _, _ in os.walk(self.folder):
                os.chown(folder, self._user, -1)

    def start(self):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        self._run(
            [self.folder / "home/bin/opensearch", *(f"-E{k}={v}" for k, v in settings.items())],
            self._answers,
            user=self._user,
            cwd=self.folder,
            env={
                "PATH": os.defpath,
                "OPENSEARCH_JAVA_HOME": str(self.folder / "lib/jvm"),
                "OPENSEARCH_JAVA_OPTS": " ".join(["-Xms512m", "-Xmx512m", *_JVM]),
                "OPENSEARCH_TMPDIR": str(self.folder),
            },
        )

    def _answers(self):
        try:
            url = f"{self.address}/_cluster/health?wait_for_status=yellow"
            with urllib.request.urlopen(url, timeout=30):
                return True
        except OSError:
            return False


def _link(source, target):
    try:
        os.link(Path(source).resolve(), target)
    except OSError:  # another file system
        shutil.copy2(source, target)
