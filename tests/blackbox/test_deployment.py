"""configs/deploy, as far as it can be checked without a container engine."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.parquet
import pytest
import yaml
from pyarrow import fs

from harness.clickhouse import Fault
from harness.conda import conda_prefix
from harness.kubernetes import kustomize, running_api_server
from harness.postgres import running_postgres
from harness.prometheus import program, running_prometheus
from harness.system import LOOPBACK, PATIENCE, cache_dir, free_ports, running_server, wait_until

REPOSITORY = Path(__file__).parents[2]
DEPLOY = REPOSITORY / "configs/deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"^ENV (\w+)=(\S+)$", DOCKERFILE, re.MULTILINE))
IMAGE_PORT = int(IMAGE_VARIABLES["COFFERDAM_LISTEN"].removeprefix("0.0.0.0:"))
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())
ALERTS = {rule["alert"]: rule["expr"] for group in RULES["groups"] for rule in group["rules"]}
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def instruction(name):
    [words] = re.findall(rf"^{name} .*?(\[.*\])$", DOCKERFILE, re.MULTILINE)
    return json.loads(words)


def get(address, path, token=None):
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", path, headers={"authorization": f"Bearer {token}"} if token else {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    """A copy, with secrets of its own."""
    folder = tmp_path_factory.mktemp("repository") / "configs/deploy"
    shutil.copytree(DEPLOY, folder, ignore=shutil.ignore_patterns("secrets"))
    output(folder / "make-secrets.sh")
    return folder


@pytest.fixture(scope="module")
def compose(deploy):
    """As Compose reads it. `config` needs no engine."""
    command = [conda_prefix("docker-compose", "5.5.1") / "bin/docker-compose", "config", "--format", "json"]
    return json.loads(output(*command, cwd=deploy, env={"DOCKER_CONFIG": str(deploy)}))


@pytest.fixture(scope="module")
def manifests():
    return {each["kind"]: each for each in yaml.safe_load_all(kustomize(DEPLOY / "kubernetes"))}


@pytest.fixture
def scaler_query(manifests):
    [trigger] = manifests["ScaledObject"]["spec"]["triggers"]
    return trigger["metadata"]["query"]


class Container:
    """A folder in place of a container's root. It holds only what is mounted."""

    def __init__(self, root, variables):
        self.root, self._variables = root, variables

    @classmethod
    def of_service(cls, folder, compose, name):
        service = compose["services"][name]
        container = cls(folder / name, service.get("environment", {}))
        for volume in service["volumes"]:
            container.mount(volume["target"], volume["source"] if volume["type"] == "bind" else None)
        for secret in service["secrets"]:
            container.mount(secret["target"], compose["secrets"][secret["source"]]["file"])
        return container

    def mount(self, target, source=None):
        path = self.root / target.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if target == IMAGE_VARIABLES["COFFERDAM_CACHE_DIR"]:
            # The debug binary takes long to compile connectors.
            source = cache_dir()
        path.symlink_to(source) if source else path.mkdir()

    def outside(self, value):
        if not value.startswith("/"):
            return value
        path = self.root / value.lstrip("/")
        assert path.exists(), f"{value} is not mounted"
        return str(path)

    def variables(self, image=None):
        return {name: self.outside(value) for name, value in ((image or {}) | self._variables).items()}

    def serve(self, cofferdam, arguments):
        assert instruction("ENTRYPOINT") == ["cofferdam"]
        cofferdam.variables = self.variables(IMAGE_VARIABLES) | {"COFFERDAM_LISTEN": f"{LOOPBACK}:0"}
        return cofferdam.spawn(*arguments)


def test_the_build_has_the_right_compiler_and_every_file_that_cargo_reads():
    workspace = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]
    assert f"FROM rust:{workspace['package']['rust-version']}-" in DOCKERFILE

    needed = [REPOSITORY / name for name in ("Cargo.toml", "Cargo.lock", "LICENSE", "host/wit")]
    for manifest in (
        found for each in workspace["members"] for found in REPOSITORY.glob(f"{each}/Cargo.toml")
    ):
        paths = re.findall(r'\bpath = "(.*?)"', manifest.read_text())
        needed += [manifest, *(manifest.parent / path for path in paths)]
    for source in REPOSITORY.glob("host/src/**/*.rs"):
        paths = re.findall(r'include_(?:bytes|str)!\("(.*?)"\)', source.read_text())
        needed += [source.parent / path for path in paths]
    lines = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    sent = [(REPOSITORY / line[1:]).resolve() for line in lines if line.startswith("!")]
    assert [path for path in needed if not any(map(path.resolve().is_relative_to, sent))] == []
    assert "*" in lines
    assert not any(map((DEPLOY / "secrets").resolve().is_relative_to, sent))


def test_compose_names_files_that_exist_and_publishes_only_on_loopback(compose):
    services = compose["services"].values()
    assert {port.get("host_ip") for each in services for port in each.get("ports", [])} == {LOOPBACK}
    assert [port["target"] for port in compose["services"]["cofferdam"]["ports"]] == [IMAGE_PORT]
    volumes = [volume for each in services for volume in each.get("volumes", [])]
    files = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    files += [
        Path(each["build"]["context"], each["build"]["dockerfile"]) for each in services if "build" in each
    ]
    files += [Path(secret["file"]) for secret in compose["secrets"].values()]
    assert [file for file in files if not file.exists()] == []


def test_secrets_are_private_and_distinct_and_made_once(deploy):
    def read():
        return {file.name: file.read_text() for file in (deploy / "secrets").iterdir()}

    first = read()
    output(deploy / "make-secrets.sh")
    assert read() == first
    assert len(set(first.values())) == len(first)
    assert (deploy / "secrets").stat().st_mode & 0o077 == 0


def test_a_real_api_server_admits_the_manifests_as_restricted(manifests, tmp_path):
    # The server knows these only once KEDA and the Prometheus Operator are installed.
    built_in = [each for kind, each in manifests.items() if kind not in ("ScaledObject", "PodMonitor")]
    text = yaml.safe_dump_all(built_in)
    with running_api_server(tmp_path) as kubectl:

        def apply(text):
            flags = ["--server-side", "--validate=strict", "--warnings-as-errors"]
            return kubectl("apply", *flags, "--filename=-", stdin=text)

        admitted = apply(text)
        assert admitted.returncode == 0, admitted.stderr
        # The same server does refuse what is wrong.
        assert "livenessProbes" in apply(text.replace("livenessProbe", "livenessProbes")).stderr
        assert "PodSecurity" in apply(text.replace("runAsNonRoot: true", "runAsNonRoot: false")).stderr


def test_the_manifests_point_at_the_deployment(manifests):
    spec = {kind: each.get("spec") for kind, each in manifests.items()}
    pod = spec["Deployment"]["template"]
    labels, [container] = pod["metadata"]["labels"], pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert spec["Service"]["selector"] == labels
    assert (
        spec["PodDisruptionBudget"]["selector"] == spec["PodMonitor"]["selector"] == {"matchLabels": labels}
    )
    assert labels[spec["PodMonitor"]["jobLabel"]] == "cofferdam"
    assert spec["ScaledObject"]["scaleTargetRef"]["name"] == manifests["Deployment"]["metadata"]["name"]
    named = [container[f"{probe}Probe"]["httpGet"]["port"] for probe in ("startup", "liveness", "readiness")]
    named += [spec["Service"]["ports"][0]["targetPort"], spec["PodMonitor"]["podMetricsEndpoints"][0]["port"]]
    assert {ports[name] for name in named} == {IMAGE_PORT}


def test_the_deployment_starts_on_postgres_and_answers_its_probes(manifests, deploy, cofferdam, tmp_path):
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    [spec] = pod["containers"]
    secrets = {file.name: file.read_text() for file in (deploy / "secrets").iterdir()}
    with running_postgres() as postgres:
        secrets["database.url"] = postgres.new_database()

        def value(variable):
            match variable:
                case {"valueFrom": {"secretKeyRef": {"name": "cofferdam", "key": key}}}:
                    return secrets[key]
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    return "cofferdam-pod"
            return variable["value"]

        container = Container(tmp_path / "pod", {each["name"]: value(each) for each in spec["env"]})
        sources = {each["name"]: deploy / "secrets" if "secret" in each else None for each in pod["volumes"]}
        for mount in spec["volumeMounts"]:
            container.mount(mount["mountPath"], sources[mount["name"]])
        run = container.serve(cofferdam, spec["args"])

        for probe in ("startup", "liveness", "readiness"):
            path = spec[f"{probe}Probe"]["httpGet"]["path"]
            run.until(lambda path=path: run.get(path)[0] == 200, f"the {probe} probe to pass")
        [endpoint] = manifests["PodMonitor"]["spec"]["podMetricsEndpoints"]
        token = secrets[endpoint["authorization"]["credentials"]["key"]]
        assert "cofferdam_database_up 1" in get(run.address, endpoint["path"], token)[1]
        assert json.loads(get(run.address, "/v1/whoami", secrets["admin.token"])[1])["role"] == "operator"
        run.stop().hides(*secrets.values())

    # With a misspelt variable it would have made a key, a token or a database of its own.
    data = Path(container.outside(IMAGE_VARIABLES["COFFERDAM_DATA_DIR"]))
    assert [file.name for file in data.iterdir() if file.is_file() and file.stat().st_size] == []


def test_each_alert_fires_and_stays_quiet_in_promtool():
    cases = DEPLOY / "prometheus/alerts.test.yaml"
    output(program("promtool"), "test", "rules", cases)
    checks = [
        check for case in yaml.safe_load(cases.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == ALERTS.keys()


def test_the_prometheus_rule_holds_the_same_alerts():
    assert yaml.safe_load(output(DEPLOY / "kubernetes/rules.sh"))["spec"] == RULES


def test_the_scaler_counts_the_lag_that_more_replicas_would_help(scaler_query, tmp_path):
    def case(series, *expected):
        samples = [{"labels": "{}", "value": value} for value in expected]
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": scaler_query, "eval_time": "3m", "exp_samples": samples}],
        }

    idle = {"cofferdam_replicas": "2x3"}
    busy = idle | {
        'cofferdam_lag_records{tenant="t", pipeline="moving", partition="0", instance="a"}': "500x3",
        'cofferdam_lag_records{tenant="t", pipeline="moving", partition="0", instance="b"}': "500x3",
        'cofferdam_lag_records{tenant="t", pipeline="moving", partition="1", instance="b"}': "40x3",
        'cofferdam_lag_records{tenant="t", pipeline="commits", partition="0"}': "0 9000 3 9000",
        'cofferdam_lag_records{tenant="t", pipeline="stuck", partition="0"}': "70000x3",
        'cofferdam_pipeline_state{tenant="t", pipeline="stuck", state="waiting"}': "1x3",
    }
    cases = tmp_path / "scaler.yaml"
    cases.write_text(json.dumps({"tests": [case(busy, 543), case(idle, 0), case({"up": "0x3"})]}))
    output(program("promtool"), "test", "rules", cases)


@contextmanager
def minio_of(compose, folder):
    """With the service's own command and variables, and the version that its image installs."""
    service, container = compose["services"]["minio"], Container.of_service(folder, compose, "minio")
    [version] = re.findall(r"minio-server=(\S+)", (DEPLOY / "minio.Dockerfile").read_text())
    [port] = free_ports(1)
    address, home = f"{LOOPBACK}:{port}", container.outside(service["working_dir"])
    command = ["env", "-C", home, *(word.replace(":9000", address) for word in service["command"])]
    path = f"{conda_prefix('minio-server', version) / 'bin'}:{os.environ['PATH']}"
    with running_server(
        command, folder / "minio.log", port, container.variables() | {"PATH": path, "HOME": home}
    ):
        health = urlsplit(service["healthcheck"]["test"][-1]).path
        wait_until(lambda: get(address, health)[0] == 200, "MinIO to be healthy", 0.1)
        yield address


@contextmanager
def prometheus_of(compose, folder, daemon):
    container = Container.of_service(folder, compose, "prometheus")
    shipped = Path(container.outside("/etc/prometheus/prometheus.yml"))
    config = yaml.safe_load(shipped.read_text())
    [job] = config["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"cofferdam:{IMAGE_PORT}"]}]
    job["static_configs"] = [{"targets": [daemon]}]
    job["authorization"]["credentials_file"] = container.outside(job["authorization"]["credentials_file"])
    config["rule_files"] = [str(shipped.with_name(name)) for name in config["rule_files"]]
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    file = container.root / "prometheus.yml"
    file.write_text(json.dumps(config))
    output(program("promtool"), "check", "config", file)
    with running_prometheus(file) as prometheus:
        yield prometheus


def as_grafana_sends(query):
    for name, value in {"$tenant": "demo", "$pipeline": "orders", "$__rate_interval": "5m"}.items():
        query = query.replace(name, value)
    return query


def check_the_dashboard(prometheus):
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            query = as_grafana_sends(target["expr"])
            wait_until(lambda query=query: prometheus.query(query), f"data in {panel['title']}", 0.2)
            legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert all(legend <= series["metric"].keys() for series in prometheus.query(query)), query
    for variable in DASHBOARD["templating"]["list"][1:]:
        [(selector, label)] = re.findall(r"label_values\((.*), (\w+)\)", as_grafana_sends(variable["query"]))
        assert as_grafana_sends(f"${variable['name']}") in prometheus.api(
            f"label/{label}/values", **{"match[]": selector}
        )


def test_the_demo_delivers_and_prometheus_finds_all_that_is_asked_of_it(
    compose, deploy, scaler_query, cofferdam, binary, kafka, clickhouse, tmp_path, request
):
    def secret(name):
        return (deploy / "secrets" / name).read_text()

    topic = kafka.create(partitions=4, name="orders")
    request.addfinalizer(topic.delete)
    clickhouse.require_basic_auth(
        compose["services"]["clickhouse"]["environment"]["CLICKHOUSE_USER"], secret("clickhouse.password")
    )
    run = Container.of_service(tmp_path, compose, "cofferdam").serve(cofferdam, instruction("CMD"))
    health = urlsplit(instruction("HEALTHCHECK")[-1])
    assert health.port == IMAGE_PORT
    run.until(lambda: run.get(health.path)[0] == 200, "the health check to pass")

    with minio_of(compose, tmp_path) as minio, prometheus_of(compose, tmp_path, run.address) as prometheus:
        demo = Container.of_service(tmp_path, compose, "demo")
        demo.mount("/bin/cofferdam", binary)
        variables = os.environ | demo.variables()
        variables |= {"KAFKA": kafka.address, "CLICKHOUSE": clickhouse.address, "MINIO": minio}
        variables |= {"COFFERDAM_SERVER": f"http://{run.address}", "PATH": f"{demo.root}/bin:{os.defpath}"}
        # Compose runs it at each `up`.
        for _ in range(2):
            output(*map(demo.outside, compose["services"]["demo"]["entrypoint"]), env=variables)

        store = fs.S3FileSystem(
            access_key=compose["services"]["minio"]["environment"]["MINIO_ROOT_USER"],
            secret_key=secret("minio.password"),
            region="us-east-1",
            endpoint_override=f"http://{minio}",
        )

        def stored(suffix):
            found = store.get_file_info(fs.FileSelector("lake", recursive=True))
            return [each.path for each in found if each.path.endswith(suffix)]

        def lake_ids():
            tables = [pyarrow.parquet.read_table(path, filesystem=store) for path in stored(".parquet")]
            return sorted(id for table in tables for id in table["id"].to_pylist())

        run.until(lambda: lake_ids() == [1, 2, 3, 4] and stored(".avro"), "files in the lake", 0.2)
        run.until(
            lambda: "orders" in clickhouse.tables() and clickhouse.count("orders") == 4, "the table", 0.2
        )
        check_the_dashboard(prometheus)

        # The alerts name two states that the demo does not reach by itself.
        clickhouse.inject(Fault(times=None, status=503))
        topic.send([{"value": b'{"id": 6}'}])
        (tmp_path / "fails.yaml").write_text(
            json.dumps(
                {
                    "source": {"kafka": {"brokers": kafka.address, "topics": ["orders"]}},
                    "decode": {"json": {"columns": {"city": "int64"}}},
                    "sinks": {"out": {"discard": {}}},
                }
            )
        )
        output(binary, "apply", tmp_path / "fails.yaml", "--tenant", "demo", env=variables)
        for query in [*ALERTS.values(), scaler_query]:
            for selector in re.findall(r"\b(?:up|cofferdam_\w+)(?:{.*?})?", query):
                wait_until(
                    lambda each=selector: prometheus.query(f"max_over_time({each}[5m])"), selector, 0.2
                )
        assert len(prometheus.query(scaler_query)) == 1
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(ALERTS, "ok")
