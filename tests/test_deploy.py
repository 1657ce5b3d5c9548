"""Certificates, and the recipes in deploy/: their commands are run, and their files validated."""

import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import dask.config
import jsonschema
import numpy as np
import psutil
import pytest
import xarray as xr
import yaml
from click.testing import CliRunner
from cryptography import x509
from distributed import get_task_stream

import daskamp
from daskamp.cli import main
from daskamp.engine.cluster import joined_cluster

DEPLOY = Path(__file__).parents[1] / "deploy"
COMPOSE, CLUSTER, JOB = (
    yaml.safe_load((DEPLOY / name).read_text())
    for name in ("compose.yaml", "kubernetes/cluster.yaml", "kubernetes/job.yaml")
)
PODS = {
    "scheduler": CLUSTER["spec"]["scheduler"]["spec"],
    "worker": CLUSTER["spec"]["worker"]["spec"],
    "job": JOB["spec"]["template"]["spec"],
}
LEARN = ["learn", "data.zarr", "-n", "56", "-o", "model.zarr", "--codes", "--quiet"]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def certificates(folder):
    assert invoke("certificates", folder).exit_code == 0
    return folder


def compose_command(service):
    command = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", COMPOSE["services"][service]["command"])
    return shlex.split(command)


def pod_command(service):
    (container,) = PODS[service]["containers"]
    command = " ".join(container["command"] + container["args"])
    for variable in container.get("env", []):
        command = command.replace(f"$({variable['name']})", variable["value"])
    return command.replace("=", " ").split()


def mounted(service):
    return {
        Path(secret["target"]).name: COMPOSE["secrets"][secret["source"]]["file"]
        for secret in COMPOSE["services"][service]["secrets"]
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def end(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as child:
        process = psutil.Process(child.pid)
        try:
            yield child
        finally:
            end(process)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Compose's scheduler and worker as processes on loopback, each with only its own files."""
    root = tmp_path_factory.mktemp("cluster")
    tls, port, http_port = certificates(root / "tls"), free_port(), free_port()
    address = f"tls://127.0.0.1:{port}"
    environment = {**os.environ, "DASK_CONFIG": str(DEPLOY / "dask.yaml")}
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)

    def local(service, words):
        for old, new in [
            ("scheduler:8786", "127.0.0.1:8786"),
            (r"\b8786\b", str(port)),
            (r"\b8787\b", str(http_port)),
            ("^/tls", str(root / service)),
        ]:
            words = [re.sub(old, new, word) for word in words]
        return words

    for service in COMPOSE["services"]:
        (root / service).mkdir()
        for name, source in mounted(service).items():
            shutil.copy(root / source, root / service / name)
    with ExitStack() as stack:
        children = []
        for service in "scheduler", "worker":
            words = local(service, compose_command(service))
            assert words[words.index("--dashboard-address") + 1].startswith("127.0.0.1:")
            command = [sys.executable, "-m", *words, "--host", "127.0.0.1"]
            children.append(stack.enter_context(running(command, cwd=root, env=environment)))
        _, _, *probe = local("scheduler", COMPOSE["services"]["scheduler"]["healthcheck"]["test"])
        deadline = time.monotonic() + 60
        while subprocess.run([sys.executable, *probe], capture_output=True).returncode:
            assert time.monotonic() < deadline
            assert children[0].poll() is None
            time.sleep(0.3)
        with joined_cluster(address, str(tls)) as client:
            client.wait_for_workers(1, timeout=60)
        joining = local("job", compose_command("job")[-4:])
        yield SimpleNamespace(address=address, tls=tls, joining=joining, children=children)


def assert_learned(path, model, store):
    learned = daskamp.load(path)
    np.testing.assert_allclose(learned.components_, model.components_, atol=1e-5)
    np.testing.assert_allclose(xr.open_zarr(path).codes, learned.transform(store), atol=1e-5)


def test_keys_are_private_and_the_authority_keeps_none(tmp_path):
    assert invoke("certificates", tmp_path, "--days", 7).exit_code == 0
    keys = {p.name: p.stat().st_mode & 0o777 for p in tmp_path.iterdir() if "KEY-" in p.read_text()}
    assert keys == {"scheduler.key": 0o600, "worker.key": 0o600, "client.key": 0o600}
    for name in "ca", "scheduler", "worker", "client":
        certificate = x509.load_pem_x509_certificate((tmp_path / f"{name}.pem").read_bytes())
        assert round((certificate.not_valid_after_utc - datetime.now(UTC)) / timedelta(1)) == 7


def test_certificates_replace_nothing(tmp_path):
    (tmp_path / "worker.key").write_text("mine")
    result = invoke("certificates", tmp_path)
    assert result.exit_code == 2
    assert "worker.key exists" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"worker.key": "mine"}


def handshake(folder, dialler, listener):
    """Each side's view of the other, under the strict checks that dask itself turns off."""
    there, back, ends = ssl.MemoryBIO(), ssl.MemoryBIO(), []
    for role, serves, pipes in (dialler, False, (back, there)), (listener, True, (there, back)):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(folder / "ca.pem")
        context.load_cert_chain(folder / f"{role}.pem", folder / f"{role}.key")
        ends.append(context.wrap_bio(*pipes, server_side=serves))
    for side in ends * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return [side.getpeercert()["subjectAltName"][0][1] for side in ends]


def test_certificates_pass_strict_checks(tmp_path):
    certificates(tmp_path)
    for dialler in "client", "worker", "scheduler":
        for listener in "worker", "scheduler":
            assert handshake(tmp_path, dialler, listener) == [listener, dialler]
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        handshake(tmp_path, "worker", "client")


def test_a_job_runs_on_the_tls_cluster(cluster, model, store):
    command = [sys.executable, "-m", "daskamp", *LEARN, *cluster.joining]
    with joined_cluster(cluster.address, str(cluster.tls)) as client:
        with get_task_stream(client) as stream:
            subprocess.run(command, cwd=store.parent, check=True, timeout=300)
        assert {task["worker"][:6] for task in stream.data} == {"tls://"}
    assert_learned(store.with_name("model.zarr"), model, store)


def test_the_recipes_settings_take_effect(cluster):
    with joined_cluster(cluster.address.removeprefix("tls://"), str(cluster.tls)) as client:
        (worker,) = client.scheduler_info()["workers"].values()
        assert (worker["nthreads"], worker["memory_limit"]) == (1, 3 * 2**30)
        assert list(client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()) == ["33554432"]
        scheduler_port = client.scheduler_info()["services"]["dashboard"]
    for port, page in (
        (scheduler_port, "json/identity.json"),
        (worker["services"]["dashboard"], "metrics"),
    ):
        for path, status in ("health", b"200"), (page, b"404"):
            with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
                connection.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())
                assert connection.recv(64).split()[1] == status
    parents = [psutil.Process(child.pid) for child in cluster.children]
    processes = [p for parent in parents for p in (parent, *parent.children(recursive=True))]
    sockets = [s for process in processes for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_dasks_own_tls_settings_still_work(cluster):
    files = {"ca-file": "ca.pem", "client.cert": "client.pem", "client.key": "client.key"}
    settings = {f"distributed.comm.tls.{key}": str(cluster.tls / files[key]) for key in files}
    with dask.config.set(settings), joined_cluster(cluster.address) as client:
        assert client.submit(abs, -3).result() == 3


def test_the_scheduler_hangs_up_on_a_client_with_no_certificate(cluster):
    """dask will not dial without a certificate, so the scheduler's side needs a bare socket."""

    def greeting(context):
        with (
            socket.create_connection(("127.0.0.1", int(cluster.address.split(":")[2])), 10) as raw,
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(raw) as connection,
        ):
            return connection.recv(1)
        return b""

    context = ssl.create_default_context(cafile=cluster.tls / "ca.pem")
    context.check_hostname = False
    assert not greeting(context)
    context.load_cert_chain(cluster.tls / "client.pem", cluster.tls / "client.key")
    assert greeting(context)


@pytest.mark.parametrize(
    ("scheme", "foreign", "cause"),
    [
        ("tls", None, "needs a client certificate"),
        ("tcp", None, "If it requires TLS"),
        ("tcp", [], "must start with tls://"),
        ("tls", ["ca.pem", "client.pem", "client.key"], "its certificate is not trusted"),
        ("tls", ["client.pem", "client.key"], "refused this client's certificate"),
        ("tls", ["client.key"], "the key is not theirs"),
    ],
)
def test_a_client_that_is_turned_away_is_told_why(cluster, store, scheme, foreign, cause):
    folder, options = store.parent, ["--scheduler", cluster.address.replace("tls", scheme)]
    if foreign is not None:
        other = certificates(folder / "other")
        options += ["--tls", shutil.copytree(cluster.tls, folder / "tls")]
        for name in foreign:
            shutil.copy(other / name, folder / "tls")
    result = invoke("learn", store, "-n", 56, "-o", folder / "model.zarr", *options)
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert not (folder / "model.zarr").exists()


def test_tls_needs_a_scheduler_and_certificates(store, tmp_path):
    job = ["learn", store, "-n", 56, "-o", tmp_path / "model.zarr", "--tls", tmp_path]
    assert "needs --scheduler" in invoke(*job).stderr
    address = f"tls://127.0.0.1:{free_port()}"
    assert "ca.pem is missing" in invoke(*job, "--scheduler", address).stderr


@pytest.mark.parametrize("service", PODS)
def test_kubernetes_runs_what_compose_does(service):
    command = " ".join(pod_command(service)).replace(" --name $(DASK_WORKER_NAME)", "")
    host = f"{CLUSTER['metadata']['name']}-scheduler"  # the operator's name for the service
    assert command.replace(f"//{host}:", "//scheduler:").split() == compose_command(service)
    secret = PODS[service]["volumes"][0]["secret"]
    assert {item["path"]: f"tls/{item['key']}" for item in secret["items"]} == mounted(service)
    assert secret["defaultMode"] == 0o440
    assert PODS[service]["securityContext"]["fsGroup"] > 0


def closed(schema):
    """Kubernetes drops a misspelt field, where JSON Schema would let it pass."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def test_the_manifests_fit_the_operators_schema():
    package = find_spec("dask_kubernetes") or pytest.skip("dask-kubernetes is not installed")
    (path,) = Path(package.origin).parent.rglob("crds/daskcluster.yaml")
    definition = yaml.safe_load(path.read_text("utf-8"))["spec"]
    (version,) = definition["versions"]
    assert CLUSTER["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert CLUSTER["kind"] == definition["names"]["kind"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(CLUSTER["spec"])
    validator.validate({**CLUSTER["spec"], "worker": {"spec": PODS["job"]}})
    assert not validator.is_valid({**CLUSTER["spec"], "worker": {"spec": {**PODS["job"], "x": 1}}})


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")
def test_compose_accepts_its_file(tmp_path):
    job = "calibrate data.zarr --nominal phi.npy -o out.zarr"
    settings = {"DASKAMP_USER": "1234:1234", "DASKAMP_DATA": str(tmp_path), "DASKAMP_JOB": job}
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env=os.environ | settings))["services"]
    assert services["job"]["command"] == ["daskamp", *job.split(), *compose_command("job")[-4:]]
    assert services["worker"]["command"] == compose_command("worker")
    assert {service["user"] for service in services.values()} == {"1234:1234"}
    assert not any("ports" in service for service in services.values())


def run_slurm(folder, sbatch, jobs=1):
    """Run deploy/slurm.py with stand-ins for SLURM's two commands."""
    (folder / "bin").mkdir()
    for name, body in ("sbatch", sbatch), ("scancel", 'echo "$1" >> cancelled'):
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "bin" / name).chmod(0o755)
    certificates(folder / "tls")
    loopback = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.address == "127.0.0.1" for address in addresses)
    )
    options = f"--tls tls --jobs {jobs} --cores 2 --memory 2GiB --interface {loopback} --".split()
    with running(
        [sys.executable, DEPLOY / "slurm.py", *options, *LEARN],
        cwd=folder,
        env={**os.environ, "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"},
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            errors = child.communicate(timeout=120)[1]
        finally:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                end(psutil.Process(int((folder / "submitted").read_text())))
    return child.returncode, errors


def test_the_slurm_script_runs_a_job(model, store, tmp_path):
    sbatch = 'cp "$1" job.sh; bash job.sh > job.log 2>&1 & echo $! | tee submitted'
    status, errors = run_slurm(tmp_path, sbatch)
    assert status == 0, errors
    assert_learned(tmp_path / "model.zarr", model, store)
    script = (tmp_path / "job.sh").read_text()
    for part in "--cpus-per-task=2", "--mem=4G", " tls://", "--nthreads 1 --memory-limit 2.00GiB":
        assert part in script
    assert (tmp_path / "cancelled").read_text() == (tmp_path / "submitted").read_text()


def test_the_slurm_script_stops_if_sbatch_refuses(store, tmp_path):
    sbatch = "mkdir first 2> /dev/null && echo 41 && exit; echo too many jobs >&2; exit 1"
    status, errors = run_slurm(tmp_path, sbatch, jobs=2)
    assert status == 1
    assert "too many jobs" in errors.split("The workers could not be submitted")[1]
    assert "Traceback" not in errors
    assert (tmp_path / "cancelled").read_text() == "41\n"
