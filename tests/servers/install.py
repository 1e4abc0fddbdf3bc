"""Fetches real servers into the user's cache folder, once."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

KAFKA_VERSION = "4.4.0"
OPENSEARCH_VERSION = "3.5.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cpsnet" / "servers"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>cpsnet</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class Unavailable(Exception):
    """This machine cannot provide the server."""


def kafka_jars() -> Path:
    folder = CACHE / f"kafka-{KAFKA_VERSION}"
    _require("java")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pom.xml").write_text(_POM)
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    _install(folder, "mvn", "--batch-mode", "--quiet", "--file", folder / "pom.xml", goal)
    return folder / "target" / "dependency"


def opensearch_prefix() -> Path:
    folder = CACHE / f"opensearch-{OPENSEARCH_VERSION}"
    package = f"opensearch={OPENSEARCH_VERSION}"
    _install(folder, "micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", package)
    return folder


def _require(program):
    if not shutil.which(program):
        raise Unavailable(f"no Docker engine answers, and {program} is not installed")


def _install(folder, program, *arguments):
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if (folder / "installed").exists():
            return
        _require(program)
        done = subprocess.run([program, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"{program} failed: {(done.stdout + done.stderr)[-500:]}")
        (folder / "installed").touch()
