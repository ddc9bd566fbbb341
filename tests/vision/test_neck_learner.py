from itertools import islice

import numpy as np
import pytest
import torch

from boxseek.data.objects import Objects
from boxseek.learner.muon import Muon
from boxseek.vision.loader import TrainingSampler
from boxseek.vision.neck import Heads
from boxseek.vision.neck_loss import AuxiliaryHeads, Labels, neck_loss
from tests.agent.worlds import random_boxes


def test_each_epoch_has_every_image_once_and_a_resumed_sampler_goes_on():
    draws = list(islice(TrainingSampler([0, 1, 0, 0, 2, 1, 0], seed=1), 21))
    epochs = [draws[start : start + 7] for start in (0, 7, 14)]
    assert all(sorted(epoch) == list(range(7)) for epoch in epochs) and epochs[0] != epochs[1]
    assert list(islice(TrainingSampler([0, 1, 0, 0, 2, 1, 0], seed=1, start=9), 12)) == draws[9:]


def test_a_batchs_loss_is_the_sum_of_its_images_with_no_padding():
    torch.manual_seed(0)
    random, maps, heads = np.random.default_rng(0), torch.randn(3, 6, 9, 8), Heads(8, 2)
    auxiliary = AuxiliaryHeads(8, 2)
    images = [
        Objects(np.zeros(n, int), np.arange(n) % 2, random_boxes(n, random), np.arange(n) % 5 == 4)
        for n in (300, 0, 2)
    ]
    assert len(Labels.of(images).box) == 302
    alone = [neck_loss(maps[[i]], heads, auxiliary, Labels.of([images[i]])) for i in range(3)]
    together = neck_loss(maps, heads, auxiliary, Labels.of(images))
    assert together.item() == pytest.approx(sum(alone).item(), rel=1e-5)


@pytest.mark.parametrize("shape", [(16, 144), (48, 16)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = [
        Muon([ours], weight_decay=0.2),
        torch.optim.Muon([theirs], weight_decay=0.2, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.01
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
