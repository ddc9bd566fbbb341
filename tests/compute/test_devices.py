"""Choosing a device. The cards are described to torch by patches, so this runs on any machine."""

import pytest
import torch

import boxseek
from boxseek import BoxseekError
from boxseek.compute.devices import pick_device, usable_gpus
from boxseek.config.presets import build_config


@pytest.fixture
def machine(monkeypatch):
    def describe(*cards, builds=("sm_75", "sm_80", "sm_100"), full=()):
        def ones(size, device):
            if device.index in full:
                raise torch.OutOfMemoryError("CUDA out of memory\nand much advice")
            return torch.zeros(size)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(builds))
        monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
        monkeypatch.setattr(torch, "ones", ones)

    return describe


def test_a_card_is_usable_if_torch_has_kernels_for_it(machine):
    cards = (6, 1), (8, 9), (9, 0), (10, 3), (12, 0)
    machine(*cards)
    assert usable_gpus() == [1, 3]
    assert str(pick_device("auto")) == str(pick_device("cuda")) == "cuda:1"
    assert str(pick_device("cuda:3")) == "cuda:3"
    with pytest.raises(BoxseekError, match="usable GPUs are cuda:1, cuda:3"):
        pick_device("cuda:0")
    machine(*cards, builds=["sm_90a", "compute_100"])
    assert usable_gpus() == [2, 3, 4]


@pytest.mark.parametrize(("cards", "cause"), [([], "finds no GPU"), ([(6, 1)], "machine's GPU")])
def test_with_no_usable_card_auto_is_the_cpu_and_cuda_is_refused(machine, cards, cause):
    machine(*cards)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(BoxseekError, match=cause):
        pick_device("cuda")


def test_a_full_card_is_passed_over_or_named(machine):
    machine((8, 0), (8, 0), full=[0])
    assert str(pick_device("auto")) == "cuda:1"
    with pytest.raises(BoxseekError, match=r"cuda:0 can't be used \(CUDA out of memory\)"):
        pick_device("cuda:0")
    machine((8, 0), full=[0])
    with pytest.warns(UserWarning, match="out of memory"):
        assert pick_device("auto").type == "cpu"


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "0", "cuda:0\n"])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(BoxseekError, match="auto, cpu, cuda or cuda:N"):
        pick_device(name)
    with pytest.raises(BoxseekError, match="auto, cpu, cuda or cuda:N"):
        build_config(overrides={"cluster.device": name})


def test_an_unknown_precision_is_refused():
    with pytest.raises(BoxseekError, match="no precision 'fp16'"):
        boxseek.Detector.load(precision="fp16")
