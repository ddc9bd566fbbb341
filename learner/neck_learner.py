"""The role that holds the feature cache, and trains the neck on it."""

from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from boxseek.common.errors import RunError
from boxseek.compute.devices import mixed_precision, pick_device, pick_dtype
from boxseek.compute.randomness import derive_seed, seeded
from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.learner.schedules import Round, Timer, TrainingBudget, check_finite, rate_factor
from boxseek.runs.checkpoint import on_cpu, restore_optimiser
from boxseek.vision.augment import augment
from boxseek.vision.cache import FeatureCache
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Neck
from boxseek.vision.neck_loss import AuxiliaryHeads, Labels, neck_loss

CPU_IMAGES_AT_ONCE = 4
MAX_GRADIENT_NORM = 5.0


class FeaturesMissing(RunError):
    """This learner is new, or its cache was cleared: store what is missing, and `begin` again."""


class NeckLearner:
    """Call `missing`, `store` and `begin`; then `run` until its progress is 1; then `scenes`."""

    def __init__(
        self, config: Config, cache: str, keys: Sequence[str], objects: Objects, classes: int
    ) -> None:
        """`keys` name the training images in the cache, and `objects` are theirs."""
        self._config, self._cache, self._keys = config, FeatureCache(cache), keys
        self._objects, self._classes = objects, classes
        self._device = pick_device(config.cluster.device)
        self._dtype = pick_dtype(self._device, config.cluster.precision)
        self._images: list[int] = []
        self._updates, self._progress = 0, 0.0

    def missing(self, keys: Sequence[str]) -> list[str]:
        return [key for key in keys if key not in self._cache]

    def store(self, tokens: Mapping[str, NDArray[np.int8]]) -> None:
        for key, value in tokens.items():
            self._cache[key] = value

    def begin(
        self, left_out: Set[str], head_start: Mapping[str, Tensor], state: dict[str, Any] | None
    ) -> None:
        self._images = [index for index, key in enumerate(self._keys) if key not in left_out]
        self._neck.load_state_dict(head_start, strict=False)
        if state:
            self._updates, self._progress = state["updates"], state["progress"]
            self._neck.load_state_dict(state["network"])
            self._probes.load_state_dict(state["probes"])
            for optimiser, moments in zip(self._optimisers, state["optimisers"], strict=True):
                restore_optimiser(optimiser, moments)

    def run(self, budget: TrainingBudget) -> Round:
        losses, timer = [], Timer(budget, self._progress)
        while self._progress < 1 and not timer.is_up():
            losses.append(self._update())
            self._updates += 1
            self._progress = timer.progress(self._updates)
        return Round(self._updates, self._progress, check_finite(losses, "neck.learning_rate"))

    def state(self) -> dict[str, Any]:
        return on_cpu(
            {
                "updates": self._updates,
                "progress": self._progress,
                "network": self._neck.state_dict(),
                "probes": self._probes.state_dict(),
                "optimisers": [one.state_dict()["state"] for one in self._optimisers],
            }
        )

    def scenes(self, keys: Sequence[str]) -> FeatureMaps:
        neck = self._neck.half().float()  # as it is stored, so that the run scores the saved model

        @torch.inference_mode()
        def apply(part: Sequence[str]) -> Tensor:
            with mixed_precision(self._device, self._dtype):
                return neck.forward(self._stack([self._read(key) for key in part])).half().cpu()

        maps = torch.cat(list(map_on_cores(apply, self._parts(keys))))
        return FeatureMaps(
            maps.contiguous().numpy(), on_cpu(neck.heads.state_dict()), self._classes
        )

    @cached_property
    def _neck(self) -> Neck:
        if not self._images:
            raise FeaturesMissing
        width = self._read(self._keys[self._images[0]])[0].size
        with seeded(self._config.seed, "neck"):
            return Neck(width, self._classes, self._config.neck).to(self._device)

    @cached_property
    def _probes(self) -> AuxiliaryHeads:
        with seeded(self._config.seed, "probes"):
            return AuxiliaryHeads(self._config.neck.channels, self._classes).to(self._device)

    @cached_property
    def _parameters(self) -> list[nn.Parameter]:
        return [*self._neck.parameters(), *self._probes.parameters()]

    @cached_property
    def _optimisers(self) -> list[torch.optim.Optimizer]:
        """Muon for the hidden matrices: in so short a run it is worth six points over AdamW."""
        decay = self._config.neck.weight_decay
        hidden = {
            value
            for name, value in self._neck.named_parameters()
            if value.ndim == 2 and not name.startswith(("out.", "heads."))
        }
        matrices = [value for value in self._parameters if value in hidden]
        others = [value for value in self._parameters if value not in hidden]
        return [
            torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=decay, fused=True),
        ]

    def _update(self) -> Tensor:
        settings, optimisers = self._config.neck, self._optimisers
        first = self._updates * settings.batch
        parts = self._parts(range(first, first + settings.batch))
        losses, objects, gradients = zip(*map_on_cores(self._gradients, parts), strict=True)
        count = max(sum(objects), 1)
        for parameter, *shares in zip(self._parameters, *gradients, strict=True):
            parameter.grad = sum(shares[1:], shares[0]) / count
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(self._progress)
            optimiser.step()
        return torch.stack(losses).sum() / count

    def _gradients(self, draws: Sequence[int]) -> tuple[Tensor, int, Sequence[Tensor]]:
        """The summed loss of the run's `draws`-th images, their objects, and its gradients."""
        settings, random = self._config.neck, self._random("augment", draws[0])
        images = [self._image(draw) for draw in draws]
        tokens, objects = zip(
            *(
                augment(self._read(self._keys[i]), self._objects.in_image(i), settings.zoom, random)
                for i in images
            ),
            strict=True,
        )
        kept = random.random((len(images), 1, tokens[0][0].size)) >= settings.dropout
        mask = torch.tensor(kept / (1 - settings.dropout)).to(self._device, self._dtype)
        with mixed_precision(self._device, self._dtype):
            maps = self._neck(self._stack(tokens), mask)
        loss = neck_loss(maps, self._neck.heads, self._probes, _labels(objects, self._device))
        count = sum(int((~one.difficult).sum()) for one in objects)
        return loss.detach(), count, torch.autograd.grad(loss, self._parameters)

    def _image(self, draw: int) -> int:
        epoch, place = divmod(draw, len(self._images))
        order = self._random("order", epoch).permutation(len(self._images))
        return self._images[int(order[place])]

    def _random(self, purpose: str, number: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._config.seed, purpose, number))

    def _parts(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        size = CPU_IMAGES_AT_ONCE if self._device.type == "cpu" else len(items)
        return [items[start : start + size] for start in range(0, len(items), size)]

    def _read(self, key: str) -> NDArray[np.int8]:
        try:
            return self._cache[key]
        except FileNotFoundError:
            raise FeaturesMissing from None

    def _stack(self, tokens: Sequence[NDArray[np.int8]]) -> Tensor:
        return torch.from_numpy(np.stack(tokens)).to(self._device).to(self._dtype)


def _labels(images: Sequence[Objects], device: torch.device) -> Labels:
    shape = (len(images), max(1, *(len(one.box) for one in images)))
    box, class_id = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.int64)
    counted, ignored = np.zeros((2, *shape), np.float32)
    for row, one in enumerate(images):
        used = (row, slice(len(one.box)))
        box[used], class_id[used] = one.box, one.class_id
        counted[used], ignored[used] = ~one.difficult, one.difficult
    return Labels(*(torch.from_numpy(a).to(device) for a in (box, class_id, counted, ignored)))
