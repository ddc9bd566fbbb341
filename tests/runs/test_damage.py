"""Damaged models and runs are repaired or named. Most start from what 0.3.0 stored."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

import boxseek
from boxseek.api.reporting import report
from boxseek.common.errors import ModelError, RunError
from boxseek.runs.folder import RunFolder
from boxseek.runs.model import PACKAGED_MODEL, StoredModel
from tests.format1.test_format1 import HERE, copy_of

DEEP = "[" * 100_000 + "]" * 100_000


@pytest.fixture
def model(tmp_path) -> Path:
    return shutil.copytree(HERE / "models" / "default", tmp_path / "model")


def overwrite(file, start, content):
    with file.open("r+b") as opened:
        opened.seek(start, 2)
        opened.write(content)


@pytest.mark.parametrize("folder", [PACKAGED_MODEL, *sorted((HERE / "models").iterdir())])
def test_one_changed_byte_is_found_in_a_model_saved_now(folder, tmp_path):
    StoredModel.load(folder).save(tmp_path)
    StoredModel.load(tmp_path)
    weights = tmp_path / "weights.safetensors"
    overwrite(weights, -2, bytes([weights.read_bytes()[-2] ^ 1]))
    with pytest.raises(ModelError, match=r"weights\.safetensors: is damaged \(its SHA-256"):
        StoredModel.load(tmp_path)


@pytest.mark.parametrize("start", range(-512, -25_000, -2048))
@pytest.mark.parametrize(("fill", "cause"), [(b"\0", "is zeroed"), (b"\xff", "NaN")])
def test_a_bad_sector_is_found_in_a_model_with_no_checksum(model, start, fill, cause):
    overwrite(model / "weights.safetensors", start, fill * 512)
    with pytest.raises(ModelError, match=cause):
        StoredModel.load(model)


def test_the_zeros_of_a_class_with_no_objects_are_not_damage(model):
    tensors = load_file(model / "weights.safetensors")
    heads = tensors["agent.class_heads.weight"].clone()
    heads[: len(heads) // 2] = 0
    (model / "weights.safetensors").unlink()
    save_file(tensors | {"agent.class_heads.weight": heads}, model / "weights.safetensors")
    assert torch.equal(StoredModel.load(model).parts["agent"]["class_heads.weight"], heads)


@pytest.mark.parametrize("text", [DEEP, '{"format": 1}', "[]", "", "\0" * 99], ids=lambda t: t[:9])
@pytest.mark.parametrize("name", ["run.json", "model/model.json", "eval/scores.json"])
def test_a_damaged_json_file_is_named(name, text, tmp_path):
    run = copy_of("finished", tmp_path)
    (run / name).write_text(text)
    with pytest.raises(boxseek.BoxseekError, match=f"{Path(name).name}: is damaged"):
        boxseek.train(HERE / "data", run, resume=True, quiet=True)


def test_settings_that_were_cut_short_are_not_filled_with_defaults(tmp_path):
    folder = RunFolder(copy_of("in-agent", tmp_path))
    folder.config.write_text(folder.config.read_text().partition("[learner]")[0])
    with pytest.raises(RunError, match=r"config\.toml: is cut short"):
        boxseek.train(HERE / "data", folder.path, resume=True, quiet=True)


def test_a_run_resumes_with_a_torn_log_and_its_backbone_in_another_folder(tmp_path):
    folder = RunFolder(copy_of("in-agent", tmp_path))
    before = folder.read_log()
    folder.metrics.write_bytes(folder.metrics.read_bytes()[:-20])
    with pytest.raises(RunError, match="backbone weights"):
        other = shutil.copytree(HERE / "vit", tmp_path / "other")
        overwrite(other / "model.safetensors", -4, b"\1\2\3\4")
        boxseek.train(HERE / "data", folder.path, settings={"backbone.name": other}, resume=True)

    moved = {"backbone.name": shutil.copytree(HERE / "vit", tmp_path / "moved")}
    boxseek.train(HERE / "data", folder.path, settings=moved, resume=True, quiet=True)
    rows = [json.loads(line) for line in folder.metrics.read_text().splitlines()]
    assert rows[: len(before) - 1] == before[:-1] and rows[-1]["kind"] == "evaluation"
    assert folder.report.exists()


def test_a_report_passes_over_torn_rows(tmp_path):
    folder = RunFolder(copy_of("finished", tmp_path))
    before = folder.read_log()
    with folder.metrics.open("ab") as file:
        file.write(b'{"kind": "ne{"kind": "neck"}\n\0\0\xff\n7\n{}\n{"kind": "ag')
    assert folder.read_log() == before
    assert report(folder.path).exists()


def test_a_full_or_unwritable_run_folder_is_named_before_the_data_is_read(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="file/run: can't be a run's folder"):
        boxseek.train("nowhere", tmp_path / "file" / "run")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3_000_000))
    with pytest.raises(RunError, match="run: its disk has 3 MB"):
        boxseek.train("nowhere", tmp_path / "run")
    assert not (tmp_path / "run").exists()
