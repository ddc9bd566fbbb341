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
