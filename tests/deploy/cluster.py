"""A real Kubernetes control plane on loopback, and a stand-in for the kubelet that it lacks."""

import base64
import contextlib
import json
import os
import secrets
import tempfile
from pathlib import Path

from support import CHART, Failed, eventually, free_ports, get, run, running


@contextlib.contextmanager
def control_plane(folder):
    """Gives the path of its kubeconfig."""
    api, etcd, peers = free_ports(3)
    token, key, config = secrets.token_hex(16), folder / "accounts.key", folder / "kubeconfig"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    cluster = {
        "server": f"https://127.0.0.1:{api}",
        "certificate-authority": f"{folder}/apiserver.crt",
    }
    config.touch(mode=0o600)
    config.write_text(
        json.dumps(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )
    )

    def is_ready():
        with contextlib.suppress(Failed):
            return run("kubectl", "--kubeconfig", config, "get", "--raw", "/readyz")

    with contextlib.ExitStack() as stack:

        def start(program, *flags):
            stack.enter_context(running(folder / f"{program}.log", program, *flags))

        start(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls=http://127.0.0.1:{etcd}",
            f"--advertise-client-urls=http://127.0.0.1:{etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peers}",
        )
        eventually(lambda: get(etcd, "/health")[0] == 200)
        start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        eventually(is_ready)
        start(
            "kube-controller-manager",
            f"--kubeconfig={config}",
            "--controllers=deployment,replicaset,job,disruption,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
        )
        yield config


class Namespace:
    """One that enforces the restricted level, for a release named tw."""

    def __init__(self, config, folder):
        self.name = f"test-{secrets.token_hex(4)}"
        self.folder = folder
        self.environment = {**os.environ, "KUBECONFIG": str(config), "KUBECACHEDIR": str(folder)}
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.apply("v1", "Namespace", {"name": self.name, "labels": labels})
        eventually(lambda: self.list("serviceaccounts"))

    def kubectl(self, *words, **options):
        return run("kubectl", "-n", self.name, *words, env=self.environment, **options)

    def helm(self, *words, **options):
        return run("helm", "-n", self.name, *words, env=self.environment, **options)

    def deploy(self, values):
        return self.helm("upgrade", "--install", "tw", CHART, "-f", "-", input=json.dumps(values))

    def apply(self, version, kind, metadata, **fields):
        text = json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})
        self.kubectl("apply", "--server-side", "--validate=false", "-f", "-", input=text)

    def list(self, kind, labels=None):
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    def pods(self, component="server"):
        return self.list("pods", {"app.kubernetes.io/component": component})

    def secret(self, name):
        data = json.loads(self.kubectl("get", "secret", name, "-o", "json"))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def set_secret(self, name, data):
        self.apply("v1", "Secret", {"name": name}, stringData=data)

    def set_status(self, pod, **status):
        patch = json.dumps({"status": status})
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", patch)

    def set_ready(self, pod):
        self.set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])

    def mount(self, pod):
        """Writes or updates the pod's Secrets as the kubelet does. Gives its command, for loopback."""
        (container,) = pod["spec"]["containers"]
        root = self.folder / pod["metadata"]["name"]
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        for mount in container.get("volumeMounts", []):
            assert "subPath" not in mount
            folder = Path(f"{root}{mount['mountPath']}")
            folder.mkdir(parents=True, exist_ok=True)
            if not (volume := volumes[mount["name"]].get("secret")):
                continue
            version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
            data = self.secret(volume["secretName"])
            chosen = {item["path"]: data[item["key"]] for item in volume.get("items", [])}
            for key, text in (chosen or data).items():
                (version / key).write_text(text)
                if not (folder / key).is_symlink():
                    (folder / key).symlink_to(f"..data/{key}")
            (folder / "..next").symlink_to(version.name)
            (folder / "..next").replace(folder / "..data")
        words = container.get("command", ["tensorwire-server"]) + container["args"]
        return [
            word.replace("=/", f"={root}/").replace("=0.0.0.0:", "=127.0.0.1:") for word in words
        ]


def probe(pod, kind):
    """The HTTP status that one of the pod's probes gets."""
    (container,) = pod["spec"]["containers"]
    request = container[f"{kind}Probe"]["httpGet"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    return get(ports[request["port"]], request["path"])[0]
