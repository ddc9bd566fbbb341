"""The CPU's default path: the backbone in int8, and the default agent as OpenVINO graphs."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

import boxseek
from boxseek.common.boxes import iou, pairwise_iou
from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.config.presets import build_config
from boxseek.config.schema import BackboneSettings
from boxseek.methods.agent.compiled import CompiledSearcher
from boxseek.runs.model import PACKAGED_MODEL, StoredModel
from boxseek.vision.backbones.weights import PINS, read_checkpoint
from boxseek.vision.grids import Resizer
from boxseek.vision.tokens import Tokeniser

PHOTOS = [skimage.data.chelsea(), skimage.data.astronaut()[:, 40:380]]
EXACTNESS = """
import numpy as np, torch
from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones import int8, loading, weights
from boxseek.vision.graphs import Graph, Trace
from boxseek.vision.int8_tokens import ranges_file
from safetensors.torch import load_file

settings = BackboneSettings(layers=(2,))
backbone = loading.load_dinov2(weights.read_checkpoint(settings.name), settings, torch.float32)
ranges = load_file(ranges_file(weights.PINS[settings.name].sha256))
layer = int8.quantised(backbone, ranges).transformer.blocks[1].fc1
codes = 255.0 * torch.randint(2, (1, 64, 384), generator=torch.Generator().manual_seed(0))
codes[0, 0] = 255
x = (codes - layer.offset) / layer.gain
[y] = Graph("one layer", lambda: Trace(layer, [x], [x.shape]))(x.numpy())
print(float(((torch.from_numpy(y) - layer(x)) / layer.unit.flatten()).abs().max()))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The packaged weights, on a small grid so that they are quick."""
    stored, folder = StoredModel.load(PACKAGED_MODEL), tmp_path_factory.mktemp("int8")
    changes = {"backbone": {"size": 224, "int8": True, "keep_aspect": True}}
    stored.card.config = build_config(stored.card.config, overrides=changes)
    stored.save(folder)
    return folder


@pytest.fixture(scope="module")
def detector(model):
    return boxseek.Detector.load(model, device="cpu")


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, env=os.environ | variables, timeout=200)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("size", [56, 252, 364])
def test_a_grid_keeps_the_aspect_within_the_budget(size):
    resizer = Resizer(BackboneSettings(size=size), 14)
    for picture in [(500, 375), (333, 500), (640, 640), (1920, 1080), (9000, 1), (1, 9000)]:
        grid = resizer.grid(picture)
        assert grid in resizer.grids() and min(grid) >= 2
        assert 0.9 * (size // 14) ** 2 <= grid.cells <= (size // 14) ** 2
        if size > 56 and min(picture) > 1:
            assert grid.width / grid.height == pytest.approx(picture[0] / picture[1], rel=0.15)


def test_int8_tokens_are_close_to_fp32s(detector):
    settings = detector.card.config.backbone
    int8, fp32 = (
        Tokeniser(
            lambda: read_checkpoint(settings.name),
            PINS[settings.name].sha256,
            settings,
            Target("cpu", precision),
        )
        for precision in ("auto", "fp32")
    )
    for photo in map(Image.fromarray, PHOTOS):
        pixels = int8.resizer(photo, Window.whole(photo.size))
        ours, exact = (one([pixels]).values.float() for one in (int8, fp32))
        assert 0.985 < torch.cosine_similarity(ours, exact, dim=-1).mean() < 0.9999


def test_held_to_avx2_a_layer_never_saturates(tmp_path):
    """One saturated pair of products would be off by thousands."""
    assert python(EXACTNESS, ONEDNN_MAX_CPU_ISA="AVX2", BOXSEEK_CACHE=str(tmp_path)) < 2


def test_the_graphs_find_what_torch_finds(detector, model):
    assert isinstance(detector.pipeline.searcher, CompiledSearcher)
    exact = boxseek.Detector.load(model, device="cpu", precision="fp32").predict(PHOTOS)
    for ours, theirs in zip(detector.predict(PHOTOS), exact, strict=True):
        assert ours.class_id.tolist() == theirs.class_id.tolist() != []
        assert iou(ours.xyxy, theirs.xyxy).min() > 0.9
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.06)
        assert pairwise_iou(ours.trajectories[0].xyxy, ours.xyxy[:1]).max() > 0.5


def test_an_empty_a_thin_and_a_crowded_picture(detector, model):
    crowd = np.tile(np.array(Image.fromarray(PHOTOS[1]).reduce(4)), (3, 5, 1))
    empty, thin, crowded = detector.predict([np.zeros((90, 90, 3)), np.ones((1, 700, 3)), crowd])
    assert len(empty) == len(thin) == 0
    exact = boxseek.Detector.load(model, device="cpu", precision="fp32").predict(crowd)
    assert len(exact) >= 3 and len(crowded) == pytest.approx(len(exact), abs=3)


def test_with_cached_graphs_the_command_imports_no_torch_and_a_fork_predicts(
    detector, model, tmp_path
):
    Image.fromarray(PHOTOS[0]).save(photo := tmp_path / "cat.png")
    code = """
import contextlib, io, json, multiprocessing, sys, boxseek, boxseek.cli
with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
    boxseek.cli.app(["predict", sys.argv[2], "--model", sys.argv[1], "--json", "--device=cpu"])
detector = boxseek.Detector.load(sys.argv[1], device="cpu")
def count(_): return len(detector.predict(sys.argv[2]))
count(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    counts = pool.map(count, [0])
print(json.dumps([json.loads(printed.getvalue()), counts, "torch" in sys.modules]))
"""
    records, counts, has_torch = python(code, model, photo)
    assert ([one["class"] for one in records], counts, has_torch) == (["cat"], [1], False)


def test_a_damaged_graph_is_traced_again(detector, model, tmp_path, monkeypatch):
    cache = shutil.copytree(
        f"{os.environ['BOXSEEK_CACHE']}/features/graphs", tmp_path / "features/graphs"
    )
    monkeypatch.setenv("BOXSEEK_CACHE", str(tmp_path))
    for file in sorted(cache.rglob("*.npy"), key=os.path.getsize)[:3]:
        file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\0"))
    again = boxseek.Detector.load(model, device="cpu").predict(PHOTOS[0])
    assert np.array_equal(again.xyxy, detector.predict(PHOTOS[0]).xyxy)


def test_with_no_runtime_a_model_runs_on_torch(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    detector = boxseek.Detector.load(model, device="cpu")
    assert not isinstance(detector.pipeline.searcher, CompiledSearcher)
    assert [detector.classes[one] for one in detector.predict(PHOTOS[0]).class_id] == ["cat"]
