"""The manifests, the Compose file and the Dockerfile agree with the product and with each other."""

import ipaddress
import os
import re
import subprocess
import tomllib
from urllib.parse import urlsplit

import pytest
import typer
import yaml

from kfc.wiring import ON_REQUEST, SERVICES, create_services
from kfc_runtime.capacity import Capacity
from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_validator.admission import validations
from kfcctl.app import app
from tests.deploy.shipped import ROOT, container_of, output_of, pod_of
from tests.support.kfcctl import Kfcctl

pytestmark = pytest.mark.timeout(600)

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
IMAGE = f"kfc:{PROJECT['project']['version']}"


@pytest.fixture(scope="module")
def compose(shipped):
    return shipped.composed("compose.kvm.yaml", KVM_GID="36")["services"]


@pytest.fixture(params=["kubernetes", "compose"])
def ours(request, shipped):
    """The arguments and variables of each container of our image."""
    if request.param == "compose":
        services = request.getfixturevalue("compose").items()
        return {name: (each["command"], each["environment"]) for name, each in services if each["image"] == IMAGE}
    containers = {name: container_of(workload) for name, workload in shipped.workloads.items()}
    return {name: (c["args"], shipped.environment(name)) for name, c in containers.items() if c["image"] == IMAGE}


def settings_classes():
    for package in map(ROOT.joinpath, PACKAGES):
        for file in package.rglob("*.py"):
            if b"(Settings):" in file.read_bytes():
                __import__(".".join(file.relative_to(package.parent).with_suffix("").parts))
    return [each for each in Settings.__subclasses__() if each.__module__.startswith("kfc")]


def test_every_service_runs_once_by_a_command_that_exists(ours):
    program = typer.main.get_command(app)
    served = []
    for (name, *words), _ in ours.values():
        served += program.commands[name].make_context(name, words).params.get("services", [name])
    assert sorted(served) == sorted([*SERVICES, *ON_REQUEST, "dashboard", "provision"])


def test_every_variable_is_a_setting_with_a_valid_value(ours, monkeypatch):
    classes = settings_classes()
    fields = [(name, field) for each in classes for name, field in each.model_fields.items()]
    known = {field.validation_alias or f"KFC_{name.upper()}" for name, field in fields}
    known |= {"KFC_HOME", "KFC_CACHE", "KFC_NATS_URL"}  # These are read as text.
    for _, env in ours.values():
        assert set(env) - known == {"OTEL_EXPORTER_OTLP_ENDPOINT"}
        with monkeypatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            for each in classes:
                each.load()


def test_each_has_its_own_user_and_only_those_who_ask_a_model_have_its_key(ours, shipped):
    passwords = shipped.environment("nats")
    for name, (_, env) in ours.items():
        user = "admin" if name == "provision" else name
        assert (env["KFC_NATS_USER"], env["KFC_NATS_PASSWORD"]) == (user, passwords[f"{user.upper()}_PASSWORD"])
    assert {name for name, (_, env) in ours.items() if "OPENAI_API_KEY" in env} == {"agent", "planner", "memory"}


def test_every_pod_has_limits_and_probes_on_ports_that_it_opens(shipped):
    for name, workload in shipped.workloads.items():
        container = container_of(workload)
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys(), name
        assert "memory" in container["resources"]["limits"], name
        assert not re.match(r"[^/]*[.:][^/]*/", container["image"]), "an image names a registry"
        ports = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
        told = [*container["args"], *shipped.environment(name).values(), *shipped.files(name).values()]
        for probe in () if workload["kind"] == "Job" else ("readinessProbe", "livenessProbe"):
            asked = container[probe].get("httpGet") or container[probe]["tcpSocket"]
            assert re.search(rf"\b{ports[asked['port']]}\b", " ".join(told)), name


def test_keda_watches_the_validators_queues_and_counts_its_slots(shipped, tmp_path):
    scaler = shipped.find("ScaledObject", "validator", "kfc-workers")["spec"]
    limits = container_of(shipped.workloads[scaler["scaleTargetRef"]["name"]])["resources"]["limits"]
    slots = validations(Capacity(int(limits["cpu"]), int(limits["memory"].removesuffix("Gi")) << 10))
    (validator,) = create_services(Home(tmp_path, tmp_path), ["validator"])
    watched = {each["metadata"]["consumer"]: int(each["metadata"]["lagThreshold"]) for each in scaler["triggers"]}
    assert watched == {worker.queue: slots for worker in validator.workers}


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def place_of(workload):
    return workload["metadata"]["namespace"], workload["spec"]["template"]["metadata"]["labels"]


def lets(shipped, own, direction, other, port):
    """Whether a pod's network policies allow this peer: a namespace and labels, or an address."""

    def matches(peer):
        if isinstance(other, str) or "ipBlock" in peer:
            block = peer.get("ipBlock", {}) if isinstance(other, str) else {}
            nets = [block["cidr"], *block["except"]] if block else []
            return [net for net in nets if ipaddress.ip_address(other) in ipaddress.ip_network(net)] == ["0.0.0.0/0"]
        near = {"matchLabels": {"kubernetes.io/metadata.name": own[0]}}
        namespace = {"kubernetes.io/metadata.name": other[0]}
        return selects(peer.get("namespaceSelector", near), namespace) and selects(
            peer.get("podSelector", {}), other[1]
        )

    policies = [o["spec"] for o in shipped.objects if o["kind"] == "NetworkPolicy" and own[0] in o["metadata"].values()]
    binding = [p for p in policies if selects(p["podSelector"], own[1]) and direction.title() in p["policyTypes"]]
    rules = [rule for policy in binding for rule in policy.get(direction, ()) if {"port": port} in rule["ports"]]
    return not binding or any(matches(peer) for rule in rules for peer in rule.get("to") or rule["from"])


def test_the_network_policies_open_what_the_settings_name_and_no_more(shipped):
    places = {name: place_of(workload) for name, workload in shipped.workloads.items()}
    needed = {("nats", "nats", 6222)}
    for name in places:
        env = shipped.environment(name)
        urls = [*env.get("KFC_NATS_URL", "").split(","), env.get("OTEL_EXPORTER_OTLP_ENDPOINT")]
        if "KFC_WEAVIATE_KEY" in env:
            urls += [env["KFC_WEAVIATE_URL"], env["KFC_WEAVIATE_URL"].replace(":8080", ":50051")]
        for url in map(urlsplit, filter(None, urls)):
            target, namespace, _ = url.hostname.split(".")[-3:]
            service = shipped.find("Service", target, namespace)["spec"]
            assert url.port in [port["port"] for port in service["ports"]]
            assert service["selector"].items() <= places[target][1].items()
            needed.add((name, target, url.port))
    open_ = {
        (source, target, port)
        for source in places
        for target in places
        for port in (each["containerPort"] for each in container_of(shipped.workloads[target]).get("ports", ()))
        if lets(shipped, places[source], "egress", places[target], port)
        and lets(shipped, places[target], "ingress", places[source], port)
    }
    assert open_ == needed
    assert lets(shipped, places["nats"], "ingress", ("keda", {}), 8222)
    assert lets(shipped, places["agent"], "egress", "203.0.113.9", 443)
    assert not lets(shipped, places["sandbox"], "egress", "10.1.2.3", 443)


def test_the_collectors_pipelines_use_parts_that_it_defines(shipped):
    config = yaml.safe_load(shipped.files("collector")[container_of(shipped.workloads["collector"])["args"][-1]])
    assert set(config["service"]["pipelines"]) == {"metrics", "traces"}
    for pipeline in config["service"]["pipelines"].values():
        assert all(set(names) <= config[kind].keys() for kind, names in pipeline.items())


def test_compose_runs_the_clusters_nats_and_lets_work_finish(compose, shipped):
    assert compose["nats"]["image"] == container_of(shipped.workloads["nats"])["image"]
    assert {port["host_ip"] for each in compose.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    hours = pod_of(shipped.workloads["validator"])["terminationGracePeriodSeconds"] // 3600
    assert compose["validator"]["stop_grace_period"] == f"{hours}h0m0s"


def test_the_image_gets_every_package_and_every_program(tmp_path):
    lines = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
    assert {package.partition("/")[0] for package in PACKAGES} <= copied
    listed = set(Kfcctl(tmp_path).ok("doctor", "--packages").out.split())
    assert {"bubblewrap", "qemu-system-x86", "cflow", "busybox-static", "git"} <= listed
    assert not any(name.startswith(("nats", "linux-source")) for name in listed)


def test_secrets_are_kept_when_a_name_is_added_and_a_bad_name_changes_nothing(tmp_path):
    def make(*names):
        env = {"PATH": os.environ["PATH"], "FOLDER": str(tmp_path / "my secrets")}
        done = subprocess.run([ROOT / "deploy/make-secrets", *names], env=env, capture_output=True, check=False)
        return done.returncode, {file.name: file.read_bytes() for file in (tmp_path / "my secrets").iterdir()}

    (_, first), (_, second) = make(), make("nats.example.org", "192.0.2.7")
    assert {name for name in second if first[name] != second[name]} == {"tls.crt", "tls.key"}
    assert make() == (0, second)
    assert make("host:4222") == make("a,b") == make("999.1.1.1") == (2, second)
    verify = ("openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", "-verify_ip", "192.0.2.7", "-verify_hostname")
    for host in ("nats", "nats-2.nats.kfc.svc", "nats.example.org"):
        output_of(*verify, host, "tls.crt", cwd=tmp_path / "my secrets")
    assert (tmp_path / "my secrets").stat().st_mode & 0o777 == 0o700
