"""What `train` promises about its folder, its clock and its refusals."""

import errno
import json
import os
import shutil
import urllib.request
from concurrent.futures import Future
from itertools import count
from pathlib import Path

import pytest

import boxseek
from boxseek.cluster.engine import ProcessLost, _InlineProcess
from boxseek.cluster.local.private_redis import free_port
from boxseek.common.errors import BoxseekError, RunError
from boxseek.learner.neck_learner import NeckLearner
from boxseek.learner.q_learner import QLearner
from boxseek.learner.schedules import Timer
from boxseek.runs.checkpoint import Checkpoint
from boxseek.runs.folder import RunFolder
from tests.support import logged


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


FORMAT_1 = Path(__file__).parents[1] / "format1"


@pytest.fixture
def train(shapes, tiny_settings, tmp_path):
    def run(data=shapes, out=tmp_path / "run", settings=None, **options):
        return boxseek.train(
            data, out, settings=tiny_settings | (settings or {}), quiet=True, **options
        )

    return run


def test_a_run_folder_has_the_designed_parts(tiny_run):
    names = {path.name for path in tiny_run.iterdir()} - {".lock"}
    assert names == {
        "config.toml",
        "run.json",
        "metrics.jsonl",
        "checkpoint",
        "model",
        "eval",
        "report.html",
    }
    assert {path.name for path in (tiny_run / "model").iterdir()} == {
        "model.json",
        "weights.safetensors",
    }
    assert json.loads((tiny_run / "run.json").read_text())["status"] == "finished"
    assert set(json.loads((tiny_run / "eval/scores.json").read_text())["boxes"]) == {
        "attended",
        "triggered",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "nowhere"}, "nowhere"),
        ({"settings": {"learner.gama": 0.5}}, "Did you mean learner.gamma"),
        ({"settings": {"gamma": 0.5}}, "Did you mean learner.gamma"),
        ({"settings": {"learner.gamma": 2}}, "learner.gamma can't be 2"),
        ({"settings": {"learner.batch": "many"}}, "learner.batch can't be 'many'"),
        ({"settings": {"replay.samples_per_insert": 0}}, "greater than 0"),
        ({"settings": {"backbone.layers": [7]}}, "7 blocks"),
        ({"settings": {"classes": ["unicorn"]}}, "No class is called 'unicorn'"),
        ({"preset": "quick"}, "no preset 'quick'"),
        ({"minutes": -1}, "minutes can't be -1"),
        ({"minutes": 0.05}, "too short to learn anything"),
        ({"settings": {"backbone.size": 100}}, "multiple of 14"),
        ({"engine": "spark"}, "no engine 'spark'"),
        ({"config": "missing.toml"}, "missing.toml"),
        ({"redis": f"redis://127.0.0.1:{free_port()}"}, "Redis at 127.0.0.1"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(train, tmp_path, options, message):
    with pytest.raises(BoxseekError, match=message):
        train(**options)
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(train, tiny_run, shapes, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    relabelled = shutil.copytree(shapes, tmp_path / "relabelled")
    label = relabelled / "Annotations" / "train_000000.xml"
    shutil.copy(label.with_name("train_000003.xml"), label)
    before = contents(run)
    for options, message in (
        ({}, "already holds a run"),
        ({"resume": True, "settings": {"learner.gamma": 0.5}}, "learner.gamma was 0.7, not 0.5"),
        ({"resume": True, "data": relabelled}, "other images, labels"),
    ):
        with pytest.raises(RunError, match=message):
            train(**options)
    with RunFolder.claim(run, resume=True), pytest.raises(RunError, match="another run is using"):
        train(resume=True)
    assert boxseek.train(shapes, run, resume=True, quiet=True).images == 20
    assert contents(run) == before


def test_a_folder_with_a_model_of_the_users_is_refused(train, tmp_path):
    (tmp_path / "run" / "model").mkdir(parents=True)
    with pytest.raises(RunError, match="already holds model"):
        train(resume=True)


def test_a_nan_loss_stops_the_run_and_spares_the_checkpoint(train, tmp_path, monkeypatch):
    update, calls = QLearner._update, iter(range(1000))
    monkeypatch.setattr(
        QLearner, "_update", lambda self: update(self) * (float("nan") if next(calls) == 50 else 1)
    )
    with pytest.raises(RunError, match="loss became nan"):
        train(settings={"cluster.checkpoint_seconds": 0, "neck.updates": 2})
    assert 0 < Checkpoint.load(tmp_path / "run/checkpoint").agent.updates <= 50
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "failed"
    assert not (tmp_path / "run/model").exists()


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), SystemExit()])
def test_a_full_disk_or_a_kill_in_a_checkpoint_leaves_the_one_before(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    Checkpoint(logged=1).save(tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((RunError, SystemExit)):
        Checkpoint(logged=2).save(tmp_path)
    assert Checkpoint.load(tmp_path).logged == 1


def test_a_checkpoint_that_is_damaged_or_another_runs_is_refused(
    train, tiny_run, tmp_path, monkeypatch
):
    def interrupt(self, budget):
        raise KeyboardInterrupt

    settings, file = {"seed": 5, "neck.updates": 2}, tmp_path / "run/checkpoint/state.msgpack"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(QLearner, "run", interrupt)
        train(settings=settings)
    whole = file.read_bytes()
    for content, message in (
        ((tiny_run / "checkpoint/state.msgpack").read_bytes(), "checkpoint of another run"),
        ((FORMAT_1 / "runs/in-agent/checkpoint/state.msgpack").read_bytes(), "another run's"),
        (whole[:5000] + bytes(5000) + whole[10_000:], "is damaged"),
        (whole[:5000], "is damaged"),
        (b"\x91" * 5000, "is damaged"),
    ):
        file.write_bytes(content)
        with pytest.raises(RunError, match=message):
            train(settings=settings, resume=True)


def test_minutes_that_a_slow_backbone_would_use_up_are_refused_before_encoding(train, monkeypatch):
    monkeypatch.setattr("boxseek.training.minutes.encoding_seconds", lambda *_: 3)
    monkeypatch.setattr("boxseek.actors.encoder.Encoder.encode", None)
    with pytest.raises(BoxseekError, match=r"too short to learn anything.*Allow at least"):
        train(minutes=2)


@pytest.mark.parametrize("role", [NeckLearner, QLearner])
@pytest.mark.parametrize("after", [0, 1])
def test_a_learner_that_always_dies_at_the_same_point_stops_the_run(
    train, monkeypatch, role, after
):
    """Its calls before that point succeed, and must not count as progress."""
    call, deaths = _InlineProcess.call, []

    def dying(self, method, *args):
        if method is role.run and self._role._updates >= after:
            deaths.append(future := Future())
            assert len(deaths) < 20
            future.set_exception(ProcessLost("killed"))
            return future
        return call(self, method, *args)

    monkeypatch.setattr(_InlineProcess, "call", dying)
    monkeypatch.setattr(
        Timer, "is_up", lambda self: next(self.__dict__.setdefault("n", count())) % 2
    )
    with pytest.raises(RunError, match="learner was lost 5 times"):
        train(settings={"neck.updates": 4})


def test_minutes_count_what_was_already_done_and_finish_every_schedule(
    train, tmp_path, monkeypatch
):
    run = QLearner.run

    def interrupt(self, budget):
        raise KeyboardInterrupt

    monkeypatch.setattr(QLearner, "run", interrupt)
    monkeypatch.setattr("boxseek.training.neck.NECK_SHARE", 0.05)
    with pytest.raises(KeyboardInterrupt):
        train(minutes=0.5)
    checkpoint = Checkpoint.load(tmp_path / "run/checkpoint")
    checkpoint.seconds = 600
    checkpoint.save(tmp_path / "run/checkpoint")

    monkeypatch.setattr(QLearner, "run", run)
    train(minutes=0.5, resume=True)
    [last] = logged(tmp_path / "run", "agent")
    assert last["seconds"] > 600 and last["updates"] == 1
    assert last["epsilon_ratio"] == pytest.approx(0.1)


def test_metrics_are_served_on_loopback_during_the_run_only(train, tmp_path, monkeypatch):
    state, pages = QLearner.state, []

    def scrape():
        url = json.loads((tmp_path / "run/run.json").read_text())["metrics"]
        assert url.startswith("http://127.0.0.1:")
        return urllib.request.urlopen(url).read().decode()

    monkeypatch.setattr(QLearner, "state", lambda self: pages.append(scrape()) or state(self))
    train(settings={"neck.updates": 2})
    assert 'boxseek_learner_updates_total{stage="agent"} 120' in pages[-1]
    assert 'boxseek_steps_total{actor="0"}' in pages[-1]
    with pytest.raises(OSError, match="refused"):
        scrape()


def test_a_test_split_chooses_nothing(train, shapes, tmp_path):
    models = []
    for name, first in (("a", 0), ("b", 10)):
        data = shutil.copytree(shapes, tmp_path / f"data-{name}")
        val = data / "ImageSets/Main/val.txt"
        val.with_name("test.txt").write_text("\n".join(val.read_text().split()[first : first + 10]))
        val.unlink()
        assert train(data, tmp_path / name, {"neck.updates": 10}).split == "test"
        models.append([path.read_bytes() for path in sorted((tmp_path / name / "model").iterdir())])
    assert models[0] == models[1]
