"""What happens when the process that the user started is stopped."""

import json
import os
import signal
import socket
from contextlib import closing

import psutil
import pytest

import boxseek
from boxseek.cluster.local.private_ray import loopback_settings
from boxseek.cluster.local.watchdog import Watchdog
from tests.support import logged, wait_until


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGKILL,
        pytest.param(signal.SIGINT, marks=pytest.mark.long),
        pytest.param(signal.SIGTERM, marks=pytest.mark.long),
    ],
    ids=lambda number: number.name,
)
def test_a_stopped_driver_leaves_nothing_running_and_resumes(start_run, good_enough, number):
    run = start_run("--engine", "ray", start_new_session=True)
    run.wait_for_updates("agent", 400)
    started = run.process.children(recursive=True)
    assert {"redis-server", "raylet"} <= {process.name() for process in started}
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(run.process.pid, number)
    code = run.process.wait(60)
    wait_until(lambda: all(map(is_gone, started)), 10)
    if number != signal.SIGKILL:
        assert code == 128 + number
        assert "Pass --resume" in run.output and "Traceback" not in run.output

    resumed = start_run("--engine", "ray", "--resume")
    assert resumed.finish() > good_enough
    assert "Resuming after" in resumed.output
    updates = [row["updates"] for row in logged(run.out, "agent")]
    assert updates == sorted(set(updates)), "no update is logged twice"


def test_an_interrupted_inline_run_equals_a_whole_one(
    start_run, many_shapes, learning_settings, tmp_path
):
    shorter = {"neck.updates": 150, "learner.updates": 400, "cluster.checkpoint_seconds": 0}
    flags = ("--engine", "inline", "--resume")
    for stage, updates, number in (
        ("neck", 1, signal.SIGINT),
        ("agent", 50, signal.SIGKILL),
        ("agent", 200, signal.SIGTERM),
    ):
        run = start_run(*flags, settings=shorter)
        run.wait_for_updates(stage, updates)
        run.process.send_signal(number)
        assert run.process.wait(60) != 0
    assert json.loads((run.out / "run.json").read_text())["status"] == "interrupted"

    settings = learning_settings | shorter
    for out in (run.out, tmp_path / "whole"):
        boxseek.train(many_shapes, out, settings=settings, engine="inline", resume=True, quiet=True)
    weights = "model/weights.safetensors"
    assert (run.out / weights).read_bytes() == (tmp_path / "whole" / weights).read_bytes()


@pytest.mark.long
def test_the_api_gives_its_caller_the_environment_back(shapes, tiny_settings, tmp_path):
    before, handler = dict(os.environ), signal.getsignal(signal.SIGTERM)
    for name in ("first", "second"):
        boxseek.train(shapes, tmp_path / name, settings=tiny_settings, engine="ray", quiet=True)
        assert dict(os.environ) == before
        assert signal.getsignal(signal.SIGTERM) == handler
    wait_until(lambda: all(map(is_gone, psutil.Process().children(recursive=True))), 30)


def test_an_address_where_no_ray_listens_is_refused(shapes, tiny_settings, tmp_path):
    with socket.socket() as unused, closing(Watchdog()) as watchdog, loopback_settings(watchdog):
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(boxseek.BoxseekError, match=f"Ray at {address} can't be reached"):
            boxseek.train(shapes, tmp_path / "run", settings=tiny_settings, address=address)
    assert not (tmp_path / "run").exists()
