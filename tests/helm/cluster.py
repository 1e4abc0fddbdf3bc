"""A real Kubernetes API server on loopback. No pod runs, so this also ends Jobs by decree."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.helm.tools import CHART, REQUIRED, merged, program, run
from tests.servers.local import free_port

PATIENCE_S = 300
RESTRICTED = "restricted"


@contextmanager
def running(command, log):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def api_server(folder):
    client, peer, api = (f"127.0.0.1:{free_port()}" for _ in range(3))
    token, key = secrets.token_hex(16), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    flags = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": f"http://{client}",
            "advertise-client-urls": f"http://{client}",
            "listen-peer-urls": f"http://{peer}",
        },
        "kube-apiserver": {
            "etcd-servers": f"http://{client}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": api.partition(":")[2],
            "cert-dir": folder,
            "token-auth-file": folder / "tokens.csv",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-cluster-ip-range": "10.96.0.0/24",
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "ServiceAccount",  # a controller would make the default
        },
    }
    server = {"server": f"https://{api}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as stack:
        for name, given in flags.items():
            command = [program(name), *(f"--{flag}={value}" for flag, value in given.items())]
            process = stack.enter_context(running(command, folder / f"{name}.log"))
        cluster, deadline = Cluster(folder), time.monotonic() + PATIENCE_S
        while cluster.kubectl("get", "--raw=/readyz", check=False).returncode:
            started = process.poll() is None and time.monotonic() < deadline
            assert started, (folder / "kube-apiserver.log").read_text()[-3000:]
            time.sleep(1)
        cluster.kubectl("create", "namespace", RESTRICTED)
        policy = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        cluster.kubectl("label", "namespace", RESTRICTED, *policy)
        yield cluster


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._environment = os.environ | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "HOME": str(folder),
            "HELM_NAMESPACE": RESTRICTED,
        }

    def kubectl(self, *arguments, **options):
        namespace = f"--namespace={RESTRICTED}"
        return run("kubectl", namespace, *arguments, env=self._environment, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json").stdout)

    def helm(self, *arguments):
        return run("helm", *arguments, env=self._environment).stdout

    def deploy(self, values, *, setup_succeeds=True):
        """Installs or upgrades. Gives Helm's status and output, and what the setup Job found."""
        file, log = self._folder / "values.yaml", self._folder / "helm.log"
        file.write_text(yaml.safe_dump(merged(REQUIRED, values)))
        earlier = {job["metadata"]["uid"] for job in self.get("jobs")["items"]}
        command = [program("helm"), "upgrade", "--install", "plant", CHART, "--values", file]
        found = None
        with log.open("w") as output:
            helm = subprocess.Popen(command, env=self._environment, stdout=output, stderr=output)
        while helm.poll() is None and found is None:  # Helm gives up by itself
            for job in self.get("jobs")["items"]:
                if (
                    job["metadata"]["name"].endswith("-setup")
                    and job["metadata"]["uid"] not in earlier
                ):
                    found = self.get("configmaps,deployments,networkpolicies")["items"]
                    self._end(job, succeeded=setup_succeeds)
            time.sleep(0.3)
        return helm.wait(), log.read_text(), found

    def _end(self, job, *, succeeded):
        now = job["metadata"]["creationTimestamp"]
        reached = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
        status = {"startTime": now, "conditions": [{"type": t, "status": "True"} for t in reached]}
        status |= {"completionTime": now, "succeeded": 1} if succeeded else {"failed": 1}
        patch = "--subresource=status", "--type=merge", f"--patch={json.dumps({'status': status})}"
        self.kubectl("patch", "job", job["metadata"]["name"], *patch)
