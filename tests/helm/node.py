"""Runs a rendered pod as a local process, as a node would but for the image and the network.

It gets a mount namespace with a read-only root, its volumes at their real paths, only its own
variables, and its user and capabilities. This checkout and its Python stand in for the image.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import urllib.request
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.helm.tools import ROOT
from tests.servers.install import Unavailable

PATIENCE_S = 500
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/hosts")
_PACKAGES = ("cli", "connectors", "models", "replay", "schema", "streams")


class Container:
    def __init__(self, spec, process, address, log):
        self.spec, self.process, self._address, self._log = spec, process, address, log

    @property
    def said(self):
        return self._log.read_text()

    def finish(self):
        assert self.process.wait(PATIENCE_S) == 0, self.said
        return self.said

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()

    def passes(self, probe):
        return self.get(**self.spec[probe]["httpGet"]) is not None

    def get(self, path, port):
        assert self.process.poll() is None, self.said
        (number,) = (each["containerPort"] for each in self.spec["ports"] if each["name"] == port)
        url = f"http://{self._address}:{number}{path}"
        with suppress(OSError), urllib.request.urlopen(url, timeout=60) as answer:
            return answer.read().decode()


@contextmanager
def node(folder):
    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
        raise Unavailable("running a pod needs root and Linux's mount namespaces")
    made = Node(folder)
    try:
        yield made
    finally:
        for container in made.containers:
            container.process.kill()
            container.process.wait()


class Node:
    def __init__(self, folder):
        self._folder, self.containers = folder, []
        self.files = {}
        """Of each ConfigMap and Secret, by its name and key."""

    def apply(self, objects):
        for (kind, _), each in objects.items():
            if kind == "ConfigMap":
                text = {key: value.encode() for key, value in each["data"].items()}
                binary = {
                    key: b64decode(value) for key, value in each.get("binaryData", {}).items()
                }
                self.files[each["metadata"]["name"]] = text | binary

    def start(self, pod):
        pod, (spec,) = pod["spec"], pod["spec"]["containers"]
        folder = self._folder / f"{spec['name']}-{len(self.containers)}"
        address = f"127.0.0.{len(self.containers) + 2}"
        (root := folder / "root").mkdir(parents=True)
        variables = {"PATH": f"/opt/bin:{Path(sys.executable).parent}:/usr/bin:/bin"}
        for each in spec["env"]:
            is_address = each.get("valueFrom") == {"fieldRef": {"fieldPath": "status.podIP"}}
            variables[each["name"]] = address if is_address else _expanded(each["value"], variables)
        command = [_expanded(word, variables) for word in (*spec["command"], *spec["args"])]

        volumes = {each["name"]: self._volume(each, folder) for each in pod["volumes"]}
        image = (*_SYSTEM, sys.base_prefix, sys.prefix, *(ROOT / name for name in _PACKAGES))
        steps = [["mount", "-t", "tmpfs", "-o", "mode=755", "root", root]]
        for path in map(Path, ("/dev", "/proc", "/sys")):
            steps += _bind(path, root, path, read_only=False)
        for mount in spec["volumeMounts"]:
            source, target = volumes[mount["name"]], Path(mount["mountPath"])
            steps += _bind(source, root, target, read_only=mount.get("readOnly", False))
        # After the volumes, which would hide a checkout under /tmp.
        for path in (path for path in map(Path, image) if path.exists()):
            steps += _bind(path, root, path, read_only=True)
        if spec["name"] == "tap":
            (granted,) = re.findall(
                r"setcap (\S+) /usr/bin/tcpdump", (ROOT / "Dockerfile").read_text()
            )
            steps.append(["install", "-D", "/usr/bin/tcpdump", root / "opt/bin/tcpdump"])
            steps.append(["setcap", granted, root / "opt/bin/tcpdump"])
        assert spec["securityContext"]["readOnlyRootFilesystem"]
        steps.append(["mount", "-o", "remount,bind,ro", root])
        steps.append(
            [
                "exec",
                "chroot",
                root,
                "setpriv",
                *_privileges(pod, spec),
                "env",
                "--ignore-environment",
            ]
            + [f"{name}={value}" for name, value in variables.items()]
            + command
        )
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", script],
                env={"PATH": f"{os.defpath}:/usr/sbin:/sbin"},
                umask=0o022,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.containers.append(Container(spec, process, address, folder / "log"))
        return self.containers[-1]

    def _volume(self, volume, folder):
        if "hostPath" in volume:
            return Path(volume["hostPath"]["path"])
        (path := folder / volume["name"]).mkdir()
        path.chmod(0o777 if "emptyDir" in volume else 0o755)
        sources = volume["projected"]["sources"] if "projected" in volume else [volume]
        for source in filter(
            None, (each.get("configMap") or each.get("secret") for each in sources)
        ):
            files = self.files[source["name"]]
            for item in source.get("items") or ({"key": key, "path": key} for key in files):
                (path / item["path"]).write_bytes(files[item["key"]])
                (path / item["path"]).chmod(0o644)
        return path


def _bind(source, root, path, *, read_only):
    target = root / path.relative_to("/")
    make = ["mkdir", "-p", target] if source.is_dir() else ["install", "-D", "/dev/null", target]
    return [make, ["mount", "--rbind", "-o", "ro" if read_only else "rw", source, target]]


def _privileges(pod, spec):
    user, context = pod["securityContext"], spec["securityContext"]
    assert context["capabilities"]["drop"] == ["ALL"]
    kept = "".join(f",+{name.lower()}" for name in context["capabilities"].get("add", ()))
    return [
        f"--reuid={user['runAsUser']}",
        f"--regid={user['runAsGroup']}",
        "--clear-groups",
        "--inh-caps=-all",
        f"--bounding-set=-all{kept}",
        *(() if context["allowPrivilegeEscalation"] else ["--no-new-privs"]),
    ]


def _expanded(text, variables):
    """As Kubernetes does it."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)
