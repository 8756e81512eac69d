"""The chart in a real control plane, and real servers started from the pods that it admits."""

import concurrent.futures
import contextlib
import json

import pytest
from cluster import Namespace, control_plane, probe
from support import Failed, eventually, free_ports, new_certificate, run, running


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as config:
        yield config


@pytest.fixture
def namespace(kubeconfig, tmp_path):
    return Namespace(kubeconfig, tmp_path)


def add_operator_kinds(namespace):
    """Stand-ins for the Prometheus Operator's definitions, which accept any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ["ServiceMonitor", "PrometheusRule"]:
        group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        metadata = {"name": f"{plural}.{group}"}
        namespace.apply("apiextensions.k8s.io/v1", "CustomResourceDefinition", metadata, spec=spec)
    namespace.kubectl("wait", "--for=condition=Established", "crd", "--all")


def pods_once(namespace, count, component="server"):
    return eventually(lambda: len(pods := namespace.pods(component)) == count and pods)


def on_free_ports(**server):
    port, metrics_port = free_ports(2)
    server |= {"port": port, "metricsPort": metrics_port}
    return {"backend": "cpu", "replicas": 1, "server": server}


@contextlib.contextmanager
def serving(namespace, pod):
    with running(namespace.folder / "server.log", *namespace.mount(pod)) as server:
        eventually(lambda: server.poll() is not None or probe(pod, "startup") == 200)
        assert server.poll() is None
        yield server


def test_an_upgrade_with_every_option_needs_no_spare_gpu_and_keeps_its_secrets(namespace):
    namespace.deploy({})
    old = pods_once(namespace, 2)
    assert old[0]["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] == "1"
    assert "nvidia.com/gpu" in [each["key"] for each in old[0]["spec"]["tolerations"]]
    for pod in old:
        namespace.set_ready(pod)
    eventually(lambda: namespace.list("pdb")[0]["status"]["disruptionsAllowed"] == 1)
    tokens = namespace.secret("tw-tensorwire-tokens")
    certificate = namespace.secret("tw-tensorwire-tls")

    add_operator_kinds(namespace)
    optional = ["serviceMonitor", "alerts", "dashboard", "loadTest"]
    values = {name: {"enabled": True} for name in optional} | {
        "image": {"tag": "next", "pullSecrets": ["registry"]},
        "server": {"extraEnv": [{"name": "CUDA_CACHE_DISABLE", "value": "1"}]},
        "rollout": {"minReadySeconds": 0},
        "nodeSelector": {"pool": "gpu"},
        "podLabels": {"team": "a"},
        "podAnnotations": {"note": "b"},
    }
    namespace.deploy(values)

    def look():
        pods = namespace.pods()
        assert len(pods) <= 2
        return [pod for pod in pods if pod["spec"]["containers"][0]["image"] == "tensorwire:next"]

    (first,) = eventually(look)
    assert len(namespace.pods()) == 2, "an old pod serves until the new one is ready"
    namespace.set_ready(first)
    eventually(lambda: len(look()) == 2)
    assert namespace.secret("tw-tensorwire-tokens") == tokens

    (service,) = namespace.list("services")
    (monitor,) = namespace.list("servicemonitors")
    assert service["spec"]["clusterIP"] == "None"
    assert len(namespace.list("pods", service["spec"]["selector"])) == 2
    assert namespace.list("services", monitor["spec"]["selector"]["matchLabels"]) == [service]
    assert monitor["spec"]["endpoints"][0]["port"] in [p["name"] for p in service["spec"]["ports"]]

    namespace.deploy(values | {"autoscaling": {"enabled": True}})
    (target,) = [each["spec"]["scaleTargetRef"] for each in namespace.list("hpa")]
    namespace.kubectl("scale", f"{target['kind']}/{target['name']}", "--replicas=5")
    namespace.deploy(values | {"autoscaling": {"enabled": True, "maxReplicas": 9}})
    assert namespace.list("deployments")[0]["spec"]["replicas"] == 5

    namespace.kubectl("patch", "secret/tw-tensorwire-tokens", "-p", '{"stringData":{"tokens":"#"}}')
    namespace.helm("rollback", "tw")
    assert namespace.secret("tw-tensorwire-tokens")["tokens"] == "#"
    assert namespace.secret("tw-tensorwire-tls") == certificate


def test_an_upgrade_turns_tls_on_only_when_asked(namespace):
    def has_tls():
        return "--tls-cert" in json.dumps(namespace.list("deployments")[0]["spec"])

    namespace.deploy({"allowCleartextTokens": True})
    with pytest.raises(Failed, match=r"tls\.generate=true.*tls\.secret.*allowCleartextTokens=true"):
        namespace.deploy({"replicas": 3})
    assert not has_tls()
    assert "secret tw-tensorwire-tls" in namespace.deploy({"tls": {"generate": True}})
    certificate = namespace.secret("tw-tensorwire-tls")
    namespace.deploy({"tokens": {"enabled": False}, "allowUnauthenticated": True})
    assert has_tls() and namespace.secret("tw-tensorwire-tls") == certificate


def test_the_namespace_refuses_pods_that_are_not_restricted(namespace):
    namespace.deploy({"securityContext": {"allowPrivilegeEscalation": True}})
    eventually(lambda: "violates PodSecurity" in json.dumps(namespace.list("replicasets")))
    assert namespace.pods() == []


def test_the_charts_own_token_and_certificate_open_the_server(namespace, tmp_path):
    brief = ["--duration=200ms", "--warmup=1ms", "--max-error-rate=0"]
    values = on_free_ports(extraArgs=["--max-tensors=77"])
    namespace.deploy(values | {"loadTest": {"enabled": True, "args": brief}})
    (pod,) = pods_once(namespace, 1)
    (tmp_path / "token").write_text(namespace.secret("tw-tensorwire-tokens")["token"])
    (tmp_path / "ca.crt").write_text(namespace.secret("tw-tensorwire-tls")["ca.crt"])
    server, token = (
        f"--server=127.0.0.1:{values['server']['port']}",
        f"--token-file={tmp_path}/token",
    )
    info = ["tensorwire", "info", server, f"--tls-ca={tmp_path}/ca.crt"]
    host = f"tw-tensorwire.{namespace.name}.svc"
    with serving(namespace, pod), concurrent.futures.ThreadPoolExecutor() as pool:
        with pytest.raises(Failed, match="TLS"):
            run("tensorwire", "info", server, token)
        with pytest.raises(Failed, match="token"):
            run(*info)
        assert "at most 77 tensors" in run(*info, token)
        # As the manual has it for `kubectl exec`.
        mounted = tmp_path / pod["metadata"]["name"] / "etc/tensorwire"
        in_pod = [f"--tls-ca={mounted}/tls/ca.crt", f"--token-file={mounted}/tokens/token"]
        run("tensorwire", "ls", "--all", server, *in_pod)
        for name in ("localhost", "tw-tensorwire", host, f"{host}.cluster.local"):
            run(*info, token, f"--tls-server-name={name}")

        helm_test = pool.submit(namespace.helm, "test", "tw", "--timeout=120s")
        (tester,) = pods_once(namespace, 1, "load-test")
        try:
            load = [word.replace(host, "127.0.0.1") for word in namespace.mount(tester)]
            assert "wrong: 0" in run(*load)
        finally:
            namespace.set_status(tester, phase="Succeeded")
        helm_test.result()
    assert not list((tmp_path / tester["metadata"]["name"]).rglob("tls.key"))


def test_probes_load_rotation_and_drain_with_mutual_tls(namespace, tmp_path):
    host = f"tw-tensorwire.{namespace.name}.svc"
    namespace.set_secret("server", new_certificate(tmp_path, host))
    namespace.set_secret("client", new_certificate(tmp_path, "client"))
    namespace.set_secret("tokens", {"tokens": "the-first-of-two-tokens load"})
    namespace.set_secret("token", {"token": "the-first-of-two-tokens"})
    values = on_free_ports(hostMemoryLimit="64Mi", drainDelay=600) | {
        "tokens": {"secret": "tokens"},
        "tls": {"secret": "server", "clientCaSecret": "client"},
        "loadTest": {
            "enabled": True,
            "args": ["--duration=200ms", "--warmup=1ms", "--max-error-rate=0"],
            "tokenSecret": "token",
            "caSecret": "server",
            "tlsSecret": "client",
        },
    }
    namespace.deploy(values)
    (pod,) = pods_once(namespace, 1)
    assert pod["spec"]["terminationGracePeriodSeconds"] > 600 + 10 + 2

    with serving(namespace, pod) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        assert [probe(pod, "readiness"), probe(pod, "liveness")] == [200, 200]

        helm_test = pool.submit(namespace.helm, "test", "tw", "--timeout=120s")
        (tester,) = pods_once(namespace, 1, "load-test")
        selected = namespace.list("pods", namespace.list("services")[0]["spec"]["selector"])
        assert [each["metadata"]["name"] for each in selected] == [pod["metadata"]["name"]]

        def load():
            command, address = namespace.mount(tester), f"{host}:{values['server']['port']}"
            assert f"--server={address}" in command
            # There is no cluster DNS.
            local = [word.replace(host, "127.0.0.1") for word in command]
            return run(*local, f"--tls-server-name={host}")

        assert "wrong: 0" in load()
        namespace.set_status(tester, phase="Succeeded")
        assert "Succeeded" in helm_test.result()

        namespace.set_secret("server", new_certificate(tmp_path, host))
        namespace.set_secret("client", new_certificate(tmp_path, "client"))
        namespace.set_secret("tokens", {"tokens": "the-second-of-two-tokens load"})
        namespace.set_secret("token", {"token": "the-second-of-two-tokens"})
        with pytest.raises(Failed):
            load()
        namespace.mount(pod)

        def load_passes():
            with contextlib.suppress(Failed):
                return load()

        eventually(load_passes)

        server.terminate()
        eventually(lambda: probe(pod, "readiness") == 503)
        assert probe(pod, "liveness") == 200
        evaluate = [word for word in namespace.mount(tester) if word.startswith("--t")]
        local = [f"--server=127.0.0.1:{values['server']['port']}", f"--tls-server-name={host}"]
        assert run("tensorwire", "eval", "exp2(x)", "x=[3.0]", *evaluate, *local) == "[8.0]\n"
        server.terminate()
        assert server.wait(60) == 0
