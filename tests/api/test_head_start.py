"""Small data sets begin from the packaged model, unless that would be unsound."""

import shutil

import pytest
import torch
from PIL import Image

import boxseek
from boxseek.compute.packing import pack
from boxseek.data.synthetic import write_shapes
from boxseek.runs.checkpoint import FILE_NAME, Checkpoint
from boxseek.runs.model import StoredModel
from boxseek.training import head_start

BARELY = {"neck.updates": 1, "learner.updates": 1, "seed": 1}


@pytest.fixture(scope="module")
def other_shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    write_shapes(folder, train=8, val=2, size=96, classes=2, seed=1)
    return folder


@pytest.fixture
def inherited(tiny_run, tiny_settings, tmp_path, monkeypatch):
    """Trains with the tiny run as the packaged model, and lists the parts that began from it."""
    monkeypatch.setattr(head_start, "PACKAGED_MODEL", tiny_run)

    def train(data, **changes):
        settings, run = tiny_settings | BARELY | changes, tmp_path / "run"
        boxseek.train(data, run, settings=settings, resume=True)
        before, after = (StoredModel.load(one).parts for one in (tiny_run, run))
        return [
            part
            for part, name in (("neck", "stem.weight"), ("agent", "first.weight"))
            if torch.dist(before[part][name][:8, :8], after[part][name][:8, :8]) < 0.02
        ]

    return train


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({}, ["neck", "agent"]),
        ({"agent.history": 3}, ["neck"]),
        ({"neck.channels": 12}, []),
        ({"head_start": False}, []),
    ],
)
def test_the_parts_that_fit_are_inherited(inherited, other_shapes, changes, parts):
    assert inherited(other_shapes, **changes) == parts


@pytest.mark.parametrize("resized", [False, True])
def test_one_held_out_image_that_the_model_has_seen_rules_it_out(
    inherited, other_shapes, shapes, tmp_path, capsys, resized
):
    data = shutil.copytree(other_shapes, tmp_path / "data")
    seen, held_out = boxseek.load_dataset(shapes, "train")[0], boxseek.load_dataset(data, "val")[0]
    if resized:
        Image.open(seen.path).resize((held_out.width, held_out.height)).save(held_out.path)
    else:
        shutil.copy(seen.path, held_out.path)
        labels = "Annotations/{0.path.stem}.xml"
        shutil.copy(shapes / labels.format(seen), data / labels.format(held_out))
    assert inherited(data) == []
    assert f"trained on 1 of these pictures ({held_out.path.name})" in capsys.readouterr().err


def test_a_run_from_before_head_starts_resumes_without_one(
    inherited, other_shapes, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("boxseek.training.neck.spool", interrupt)
        inherited(other_shapes, head_start=False)
    run = tmp_path / "run"
    state = Checkpoint.load(run / "checkpoint").model_dump(include={"seconds", "logged", "neck"})
    state["neck"]["probes"] = state["neck"].pop("auxiliary_heads")
    (run / "checkpoint" / FILE_NAME).write_bytes(pack(state | {"format": 1, "hires": 0}))
    settings = (run / "config.toml").read_text()
    (run / "config.toml").write_text(settings.replace("head_start = false\n", ""))
    assert inherited(other_shapes) == []
