"""What boxseek 0.3.0 stored still opens. Never write these files again with a later version.

They come from generated shapes and backbones with random weights, in a folder that is gone.
`predictions.json` has each picture's best three as (class, confidence, x1, y1, x2, y2).
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import boxseek
from boxseek.common.files import file_digest
from boxseek.data.loading import load_for_training
from boxseek.runs.model import StoredModel
from boxseek.training.inputs import Inputs
from tests.support import logged

HERE = Path(__file__).parent
PREDICTIONS = json.loads((HERE / "predictions.json").read_text())


def backbone_of(preset):
    return HERE / ("cnn" if preset == "paper" else "vit")


def copy_of(name, folder):
    run = shutil.copytree(HERE / "runs" / name, folder / "run")
    for file in (run / "config.toml", run / "run.json", *run.glob("*/*.json")):
        file.write_text(file.read_text().replace("/tmp/format1", HERE.as_posix()))
    return run


@pytest.mark.parametrize("preset", PREDICTIONS)
def test_a_model_predicts_as_it_did(preset):
    detector = boxseek.Detector.load(
        HERE / "models" / preset, device="cpu", precision="fp32", backbone=backbone_of(preset)
    )
    for name, rows in PREDICTIONS[preset].items():
        found = detector.predict(HERE / "data" / "JPEGImages" / name, 0)[:3]
        expected = np.reshape(rows, (-1, 6))
        assert found.class_id.tolist() == expected[:, 0].tolist()
        np.testing.assert_allclose(found.confidence, expected[:, 1], atol=0.005)
        np.testing.assert_allclose(found.xyxy, expected[:, 2:], atol=0.5)


@pytest.mark.parametrize("stage", ["neck", "agent", "svm"])
def test_an_interrupted_run_goes_on_from_its_checkpoint(stage, tmp_path):
    run = copy_of(f"in-{stage}", tmp_path)
    before = logged(run, stage)
    result = boxseek.train(HERE / "data", run, resume=True, quiet=True)

    updates = [row["updates"] for row in logged(run, stage)]
    assert logged(run, stage)[: len(before)] == before
    assert updates == sorted(set(updates)) and len(updates) > len(before)
    assert result.map > 0.1
    if stage != "neck":  # a finished stage is kept, not trained again
        ours, theirs = (
            load_file(model / "weights.safetensors")["neck.stem.weight"]
            for model in (run / "model", HERE / "models" / "default")
        )
        assert np.array_equal(ours, theirs)


def test_a_finished_run_is_reported_on_and_left_as_it_is(tmp_path):
    run = copy_of("finished", tmp_path)
    result = boxseek.train(HERE / "data", run, resume=True, quiet=True)
    assert result.map == pytest.approx(0.4006, abs=1e-4)
    assert (run / "report.html").exists()


def test_their_pictures_stay_square_and_their_backbone_in_floats(tmp_path):
    run = copy_of("in-agent", tmp_path)
    boxseek.train(
        HERE / "data", run, preset="default", config=run / "config.toml", resume=True, quiet=True
    )
    for model in (run, HERE / "models" / "default"):
        backbone = StoredModel.load(model).card.config.backbone
        assert not backbone.keep_aspect and not backbone.int8


def test_a_run_with_a_copy_across_its_splits_keeps_the_split_that_it_had(tmp_path):
    """0.3.0 looked for no copies, and its run.json says nothing of them."""
    data, run = shutil.copytree(HERE / "data", tmp_path / "data"), copy_of("in-neck", tmp_path)
    for name in ("JPEGImages/{}_000000.jpg", "Annotations/{}_000000.xml"):
        shutil.copy(data / name.format("train"), data / name.format("val"))
    as_before = load_for_training([data], separate_copies=False)
    assert len(as_before.held_out) == len(load_for_training([data]).held_out) + 1
    keys = {s.path: file_digest(s.path) for s in (*as_before.train, *as_before.held_out)}
    inputs = Inputs(as_before, keys, b"", file_digest(HERE / "vit/model.safetensors"))
    record = json.loads((run / "run.json").read_text()) | {"inputs_sha256": inputs.digest()}
    (run / "run.json").write_text(json.dumps(record))
    assert boxseek.train(data, run, resume=True, quiet=True).images == 4
