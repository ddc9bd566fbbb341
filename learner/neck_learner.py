"""The role that trains the neck."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from boxseek.compute.devices import mixed_precision, pick_device, pick_dtype
from boxseek.compute.randomness import seeded
from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.learner.muon import Muon
from boxseek.learner.restoring import restore_optimiser, restoring
from boxseek.learner.schedules import Round, Timer, TrainingBudget, check_finite, rate_factor
from boxseek.runs.checkpoint import NeckState
from boxseek.vision.loader import Draw, NeckLoader
from boxseek.vision.neck import Neck
from boxseek.vision.neck_loss import AuxiliaryHeads, neck_loss
from boxseek.vision.store import FeaturesMissing, FeatureStore

CPU_IMAGES_AT_ONCE = 4
MAX_GRADIENT_NORM = 5.0


class NeckLearner:
    """Once its `store` is filled, call `begin`, and then `run` until the progress is 1."""

    def __init__(self, config: Config, store: FeatureStore, classes: int) -> None:
        self.store, self._config = store, config
        self._device = pick_device(config.cluster.device)
        self._dtype = pick_dtype(self._device, config.cluster.precision)
        with seeded(config.seed, "neck"):
            self._neck = Neck(store.width, classes, config.neck).to(self._device)
        with seeded(config.seed, "probes"):
            self._auxiliary = AuxiliaryHeads(config.neck.channels, classes).to(self._device)
        self._parameters = [*self._neck.parameters(), *self._auxiliary.parameters()]
        self._optimisers = self._build_optimisers()
        self._loader: NeckLoader | None = None
        self._updates, self._progress = 0, 0.0

    def begin(
        self,
        keys: Sequence[str],
        objects: Objects,
        head_start: Mapping[str, Tensor],
        state: NeckState | None,
    ) -> None:
        """`keys` name the training images in the store, and `objects` are theirs."""
        self._neck.load_state_dict(head_start, strict=False)
        if state:
            self._updates, self._progress = state.updates, state.progress
            with restoring():
                self._neck.load_state_dict(state.network)
                self._auxiliary.load_state_dict(state.auxiliary_heads)
                for optimiser, moments in zip(self._optimisers, state.optimisers, strict=True):
                    restore_optimiser(optimiser, moments)
        self._loader = NeckLoader(self._config, self.store, keys, objects, self._updates)

    def run(self, budget: TrainingBudget) -> Round:
        loader, losses, timer = self._begun(), [], Timer(budget, self._progress)
        while self._progress < 1 and not timer.is_up():
            losses.append(self._update(loader))
            self._updates += 1
            self._progress = timer.progress(self._updates)
        return Round(self._updates, self._progress, check_finite(losses, "neck.learning_rate"))

    def state(self) -> NeckState:
        self._begun()
        return NeckState(
            updates=self._updates,
            progress=self._progress,
            network=self._neck.state_dict(),
            auxiliary_heads=self._auxiliary.state_dict(),
            optimisers=[one.state_dict()["state"] for one in self._optimisers],
        ).on_cpu()

    def _begun(self) -> NeckLoader:
        """A replacement has fresh weights, which must not be trained or saved as the run's."""
        if self._loader is None:
            raise FeaturesMissing
        return self._loader

    def _build_optimisers(self) -> list[torch.optim.Optimizer]:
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
            Muon(matrices, decay),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=decay, fused=True),
        ]

    def _update(self, loader: NeckLoader) -> Tensor:
        settings, on_cpu = self._config.neck, self._device.type == "cpu"
        draws = loader.next_update(CPU_IMAGES_AT_ONCE if on_cpu else settings.batch)
        losses, objects, gradients = zip(*map_on_cores(self._gradients, draws), strict=True)
        count = max(sum(objects), 1)
        for parameter, *shares in zip(self._parameters, *gradients, strict=True):
            parameter.grad = sum(shares[1:], shares[0]) / count
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(self._progress)
            optimiser.step()
        return torch.stack(losses).sum() / count

    def _gradients(self, draw: Draw) -> tuple[Tensor, int, Sequence[Tensor]]:
        """The summed loss of the images, the number of their objects, and the loss's gradients."""
        (tokens, grid), mask, labels = self._begun().load(draw)
        tokens, mask = (part.to(self._device).to(self._dtype) for part in (tokens, mask))
        with mixed_precision(self._device, self._dtype):
            maps = self._neck(tokens, grid, mask)
        loss = neck_loss(maps, self._neck.heads, self._auxiliary, labels.to(self._device))
        count = int((~labels.difficult).sum())
        return loss.detach(), count, torch.autograd.grad(loss, self._parameters)
