import copy

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save

from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.base import PIXEL_MEAN, PIXEL_STD
from boxseek.vision.backbones.loading import load_cnn, load_dinov2


def random_pixels(height, width):
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (2, height, width, 3), dtype=torch.uint8, generator=generator)
    return pixels, ((pixels - torch.tensor(PIXEL_MEAN)) / torch.tensor(PIXEL_STD)).movedim(3, 1)


@pytest.fixture(scope="module")
def cnn():
    torch.manual_seed(0)
    return timm.create_model("test_resnet", num_classes=0, zero_init_last=False).eval()


@pytest.fixture
def backbones(tiny_vit, cnn):
    return {
        "dinov2": load_dinov2(
            save(tiny_vit.state_dict()), BackboneSettings(layers=[2]), torch.float32
        ),
        "cnn": load_cnn(save(cnn.state_dict()), "test_resnet", torch.float32),
    }


@pytest.mark.parametrize("size", [(112, 112), (70, 70), (56, 98)])
def test_dinov2_equals_timms(backbones, tiny_vit, size):
    theirs, (pixels, normalised) = copy.deepcopy(tiny_vit), random_pixels(*size)
    theirs.set_input_size(img_size=size)
    expected, (summary, cells) = theirs.forward_features(normalised), backbones["dinov2"](pixels)
    assert cells.shape[1:3] == (size[0] // 14, size[1] // 14)
    ours = torch.cat([summary[:, None], cells.flatten(1, 2)], dim=1)[:, :, 0]
    expected = torch.cat([expected[:, :1], expected[:, 5:]], dim=1)
    assert F.cosine_similarity(ours, expected, dim=-1).min() > 0.9999


def test_a_cnn_equals_timms(backbones, cnn):
    pixels, normalised = random_pixels(64, 96)
    summary, cells = backbones["cnn"](pixels)
    torch.testing.assert_close(summary[:, 0], cnn(normalised), atol=1e-4, rtol=1e-4)
    assert cells.shape[1:] == (2, 3, 1, backbones["cnn"].channels)


@pytest.mark.parametrize("kind", ["dinov2", "cnn"])
def test_a_backbone_can_be_exported_and_trained(backbones, kind):
    backbone = backbones[kind]
    pixels, _ = random_pixels(2 * backbone.stride, 3 * backbone.stride)
    exported = torch.export.export(backbone, (pixels,)).module()
    torch.testing.assert_close(exported(pixels).cells, backbone(pixels).cells, atol=1e-4, rtol=0)

    assert not any(value.requires_grad for value in backbone.parameters())
    backbone.requires_grad_()(pixels).cells.square().mean().backward()
    assert all(value.grad is not None for value in backbone.parameters())
