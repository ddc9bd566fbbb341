"""What can be checked of the image, the Compose file and the RayJob without running them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import kubernetes_validate
import psutil
import pytest
import redis
from packaging.requirements import Requirement

from boxseek.cli import app
from boxseek.common.metrics import METRICS, PREFIX
from boxseek.config.presets import build_config, parse_assignments
from tests.deploy.files import ALERTS, DEPLOY, GUIDE, PANEL_QUERIES, ROOT, needs, read_yaml, succeed
from tests.support import wait_until

SERVICES = read_yaml("compose.yaml")["services"]
JOB = read_yaml("rayjob.yaml")["spec"]
CLUSTER = JOB["rayClusterSpec"]
PODS = {
    group.get("groupName", "head"): group["template"]
    for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"])
}


def parse_training(command):
    """The arguments and the cluster settings that the real command line makes of it."""
    function, bound, _ = app.parse_args(shlex.split(command)[1:], exit_on_error=False)
    assert function.__name__ == "train"
    settings = parse_assignments(bound.arguments["assignments"])
    return bound.arguments, build_config("default", None, settings).cluster


def test_the_images_context_builds_a_wheel_with_every_module(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=skipped)
        else:
            shutil.copy(ROOT / name, source)
    assert all(link.exists() for link in (source / "boxseek").iterdir())
    modules = {
        (Path(folder) / name).relative_to(source).as_posix()
        for folder, _, names in os.walk(source / "boxseek", followlinks=True)
        for name in names
        if name.endswith(".py")
    }

    succeed(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)

    [wheel] = (source / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.endswith(".py")} == modules
    assert "boxseek/cluster/engine.py" in modules


def test_the_compose_file_fits_the_specification():
    schema = "--builtin-schema=vendor.compose-spec"
    assert "ok" in succeed(
        sys.executable, "-m", "check_jsonschema", schema, DEPLOY / "compose.yaml"
    )


def test_compose_publishes_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_compose_mounts_files_that_exist():
    mounts = [mount for service in SERVICES.values() for mount in service.get("volumes", ())]
    files = [DEPLOY / mount.split(":")[0] for mount in mounts if mount.startswith(".")]
    assert files and all(file.exists() for file in files)


@pytest.mark.parametrize("file", [DEPLOY / "compose.yaml", GUIDE], ids=lambda file: file.name)
def test_the_command_for_compose_serves_metrics_where_prometheus_looks(file):
    text = re.sub(r"\\\n#?", "", file.read_text(encoding="utf-8"))
    [(service, command)] = re.findall(r"docker compose exec (\w+) (boxseek .*)", text)
    arguments, cluster = parse_training(command)
    [job] = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{service}:{cluster.metrics_port}"]}]
    assert cluster.metrics_host == "0.0.0.0"
    assert f"runs:{arguments['out'].parent}" in SERVICES[service]["volumes"]


@needs("redis-server", "sha256sum")
def test_redis_takes_any_password_shows_it_nowhere_and_evicts_nothing(tmp_path):
    password, log = """two words, "$HOME" and a \\ #'""", tmp_path / "log"
    # Not in tmp_path, which may be too long a path for a socket.
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        socket = Path(folder) / "socket"
        command = ["sh", DEPLOY / "start-redis.sh", "--port", "0", "--unixsocket", socket]
        environment = os.environ | {"REDISCLI_AUTH": password}
        with subprocess.Popen(command, env=environment, cwd=folder, stdout=output) as server:
            try:
                wait_until(socket.exists, 30)
                with redis.Redis(unix_socket_path=str(socket), password=password) as client:
                    assert client.info("memory")["maxmemory_policy"] == "noeviction"
                with pytest.raises(redis.AuthenticationError):
                    redis.Redis(unix_socket_path=str(socket), retry=None).ping()
                shown = " ".join(psutil.Process(server.pid).cmdline())
            finally:
                server.terminate()
    assert "redis-server" in shown
    assert "two words" not in shown + log.read_text()


@pytest.mark.parametrize("name", PODS)
def test_a_pod_template_fits_the_kubernetes_schema(name):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} | PODS[name]
    assert kubernetes_validate.validate(pod, "1.34", strict=True)


def test_the_ray_job_resumes_from_a_claim_and_serves_metrics_where_prometheus_looks():
    arguments, cluster = parse_training(JOB["entrypoint"])
    [head] = PODS["head"]["spec"]["containers"]
    claims = {v["name"] for v in PODS["head"]["spec"]["volumes"] if "persistentVolumeClaim" in v}
    lasting = {mount["mountPath"] for mount in head["volumeMounts"] if mount["name"] in claims}
    assert arguments["resume"]
    assert {*arguments["data"], str(arguments["out"].parent)} == lasting

    [job] = read_yaml("prometheus/kubernetes.yml")["scrape_configs"]
    [kept] = [rule["regex"] for rule in job["relabel_configs"] if rule.get("action") == "keep"]
    assert {"name": kept, "containerPort": cluster.metrics_port} in head["ports"]
    assert cluster.metrics_host == "0.0.0.0"


def test_the_ray_job_names_a_ray_that_the_image_may_have():
    [ray] = re.findall(r'"(ray\[default.*)"', (ROOT / "pyproject.toml").read_text())
    assert CLUSTER["rayVersion"] in Requirement(ray).specifier


def test_the_dashboard_and_the_guide_cover_every_metric_and_alert():
    names = {name + "_total" * (metric.kind == "counter") for name, metric in METRICS.items()}
    queries = " ".join(target["expr"] for target in PANEL_QUERIES.values())
    assert set(re.findall(rf"{PREFIX}_(\w+)", queries)) == names
    rows = re.findall(r"^\| `(\w+)` \|", GUIDE.read_text(encoding="utf-8"), re.MULTILINE)
    assert set(rows) >= names | set(ALERTS)
