import shutil

import numpy as np
import pytest
from PIL import Image

import boxseek
from boxseek.actors.encoder import Encoder
from boxseek.common.errors import ModelError
from boxseek.common.files import digest
from boxseek.common.windows import Grid
from boxseek.config.presets import build_config
from boxseek.data.objects import Objects
from boxseek.vision.augment import augment
from boxseek.vision.backbones.weights import read_checkpoint
from boxseek.vision.store import FeatureStore

BRIEF = {"neck.updates": 1, "learner.updates": 1}


def test_a_backbone_that_cannot_be_had_says_how_to_mend_it(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"could not be downloaded.*--backbone"):
        read_checkpoint("no_such_model")
    with pytest.raises(ModelError, match=r"model\.safetensors: No such file"):
        read_checkpoint(str(tmp_path))


def test_the_cache_is_keyed_on_weights_settings_and_the_precision_that_is_used():
    def name(changes, weights="a"):
        return FeatureStore(build_config(overrides=changes), weights, {}, 1).name

    precisions = {name({"cluster.precision": one}) for one in ("fp32", "bf16")}
    others = {name({"backbone.size": 224}), name({"backbone.layers": [12]}), name({}, "b")}
    assert len(precisions | others) == 5
    assert name({"seed": 3, "cluster.precision": "auto"}) in precisions


def test_encoding_goes_on_where_it_stopped_and_follows_contents_and_damage(
    shapes, tiny_settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("BOXSEEK_CACHE", str(tmp_path / "cache"))
    data, encoded, encode = shutil.copytree(shapes, tmp_path / "data"), [], Encoder.encode

    def counted(self, files):
        if len(encoded) == 32:
            encoded.append("interrupted")
            raise KeyboardInterrupt
        encoded.extend(name for name, _ in files)
        return encode(self, files)

    def train(name):
        boxseek.train(
            data, tmp_path / name, settings=tiny_settings | BRIEF, resume=True, quiet=True
        )

    monkeypatch.setattr(Encoder, "encode", counted)
    with pytest.raises(KeyboardInterrupt):
        train("first")
    train("first")
    assert len(set(encoded)) == 81 and len(encoded) <= 81 + 8, "only the job in hand is done again"

    encoded.clear()
    edited = data / "JPEGImages" / "train_000003.jpg"
    Image.open(edited).point(lambda value: 255 - value).save(edited)
    train("second")
    assert encoded == [str(edited)]

    [file] = (tmp_path / "cache").rglob(f"{digest(edited.read_bytes())}*")
    file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\0"))
    train("third")
    assert encoded == [str(edited)] * 2


@pytest.mark.parametrize("seed", range(20))
def test_augmented_boxes_cover_exactly_their_objects_tokens(seed):
    tokens = np.zeros((1 + 60, 1, 1), np.int8)
    tokens[1:].reshape(6, 10)[1:4, 3:7] = 1
    box = np.float32([[3, 1, 7, 4]]) / Grid(6, 10).corner
    objects = Objects(np.zeros(1, int), np.zeros(1, int), box, np.zeros(1, bool))
    moved, objects = augment(tokens, objects, Grid(6, 10), 0.5, np.random.default_rng(seed))
    x1, y1, x2, y2 = (Grid(6, 10).corner * objects.box[0]).round().astype(int)
    expected = np.zeros((6, 10), np.int8)
    expected[y1:y2, x1:x2] = 1
    assert np.array_equal(moved[1:].reshape(6, 10), expected)
