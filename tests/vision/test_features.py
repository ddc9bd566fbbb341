import copy
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import boxseek
from boxseek.actors.encoder import Encoder
from boxseek.common.errors import ModelError
from boxseek.config.presets import build_config
from boxseek.data.objects import Objects
from boxseek.vision.augment import augment
from boxseek.vision.backbones.dinov2 import PIXEL_MEAN, PIXEL_STD, Backbone
from boxseek.vision.backbones.weights import read_checkpoint
from boxseek.vision.cache import FeatureCache, cache_name

BRIEF = {"neck.updates": 1, "learner.updates": 1}


@pytest.mark.parametrize("size", [112, 70])
def test_the_backbone_equals_timms(tiny_vit, tiny_settings, size):
    settings = build_config(overrides=tiny_settings | {"backbone.size": size}).backbone
    ours = Backbone(read_checkpoint(settings.name), settings, torch.device("cpu"), torch.float32)
    theirs = copy.deepcopy(tiny_vit)
    theirs.set_input_size(img_size=(size, size))
    pixels = torch.randint(256, (2, size, size, 3), dtype=torch.uint8)
    normalised = (pixels - torch.tensor(PIXEL_MEAN)) / torch.tensor(PIXEL_STD)
    expected = theirs.forward_features(normalised.permute(0, 3, 1, 2))
    expected = torch.cat([expected[:, :1], expected[:, 5:]], dim=1)
    assert F.cosine_similarity(ours(pixels)[:, :, 0].float(), expected, dim=-1).min() > 0.9995


def test_a_backbone_that_cannot_be_had_says_how_to_mend_it(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"could not be downloaded.*--backbone"):
        read_checkpoint("no_such_model")
    with pytest.raises(ModelError, match=r"model\.safetensors: No such file"):
        read_checkpoint(str(tmp_path))


def test_the_cache_is_keyed_on_weights_and_settings():
    changes = [{}, {"backbone.size": 224}, {"backbone.layers": [12]}, {"cluster.precision": "fp32"}]
    names = {cache_name("a", build_config(overrides=change)) for change in changes}
    assert len(names | {cache_name("b", build_config())}) == 5
    assert cache_name("a", build_config(overrides={"seed": 3})) in names


def test_a_cache_file_cut_short_counts_as_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXSEEK_CACHE", str(tmp_path))
    cache = FeatureCache("name")
    cache["abc"] = np.ones((9, 1, 64), np.int8)
    assert "abc" in cache and "abd" not in cache
    [file] = tmp_path.rglob("*.npy")
    for length in (200, 0):
        file.write_bytes(file.read_bytes()[:length])
        assert "abc" not in cache


def test_encoding_goes_on_where_it_stopped_and_follows_contents(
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


@pytest.mark.parametrize("seed", range(20))
def test_augmented_boxes_cover_exactly_their_objects_tokens(seed):
    tokens = np.zeros((1 + 64, 1, 1), np.int8)
    tokens[1:].reshape(8, 8)[1:4, 3:7] = 1
    box = np.float32([[3, 1, 7, 4]]) / 8
    objects = Objects(np.zeros(1, int), np.zeros(1, int), box, np.zeros(1, bool))
    moved, objects = augment(tokens, objects, 0.5, np.random.default_rng(seed))
    x1, y1, x2, y2 = (8 * objects.box[0]).round().astype(int)
    expected = np.zeros((8, 8), np.int8)
    expected[y1:y2, x1:x2] = 1
    assert np.array_equal(moved[1:].reshape(8, 8), expected)
