"""The role that trains the paper's linear SVMs, which score the regions that an agent attends."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.common.boxes import pairwise_iou
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.compute.randomness import derive_seed
from boxseek.data.objects import Objects
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.builder import AgentBuilder, Images
from boxseek.methods.agent.environment import State
from boxseek.methods.paper.builder import whole_images

ROUNDS = 3
NEGATIVES_PER_ROUND = 3000
STRIDE = 4  # the boxes of neighbouring steps are nearly the same


class Scorer:
    """As in R-CNN: true boxes against regions that overlap them little, mining the hard ones."""

    def __init__(
        self, builder: AgentBuilder, images: Images, objects: Objects, weights: dict[str, Tensor]
    ) -> None:
        self._config, self._objects, self._width = builder.config, objects, builder.view_width
        self._device = pick_device(builder.config.cluster.device)
        dtype = pick_dtype(self._device, builder.config.cluster.precision)
        self._agent, self._images = Agent(builder, {"agent": weights}, self._device, dtype), images
        self._on_device = images.to(self._device)

    def train(self, class_id: int) -> NDArray[np.float32]:
        """The SVM's weights, followed by its bias."""
        from sklearn.svm import LinearSVC  # takes a second, and only the paper's presets need it

        objects, settings = self._objects, self._config.scorer
        true = (objects.class_id == class_id) & ~objects.difficult
        svm = np.zeros(self._width + 1, np.float32)
        if not true.any():
            svm[-1] = -10
            return svm
        positives = self._views(objects.image[true], class_id, objects.box[true])
        negatives = positives[:0]
        random = np.random.default_rng(derive_seed(self._config.seed, "scorer", class_id))
        for images in np.array_split(self._mined_images(objects.image[true], random), ROUNDS):
            good, bad = self._attended_examples(images, class_id)
            positives, negatives = np.vstack([positives, good]), np.vstack([negatives, bad])
            if len(negatives):
                negatives = random.permutation(negatives)  # before the first fit, all are as hard
                hardest = np.argsort(-(negatives @ svm[:-1]), kind="stable")
                negatives = negatives[hardest[: NEGATIVES_PER_ROUND * (1 + 2 * svm.any())]]
                labels = np.arange(len(positives) + len(negatives)) < len(positives)
                fit = LinearSVC(C=settings.c, class_weight={True: 2}, dual=False, tol=0.01)
                fit.fit(np.concatenate([positives, negatives]), labels)
                svm = np.append(fit.coef_[0], fit.intercept_).astype(np.float32)
        return svm

    def _mined_images(
        self, present: NDArray[np.int64], random: np.random.Generator
    ) -> NDArray[np.int64]:
        """Up to half with the class, and the rest without."""
        most = self._config.scorer.images
        with_class = random.permutation(np.unique(present))[: most // 2]
        without = random.permutation(np.setdiff1d(np.arange(len(self._images)), present))
        return random.permutation(np.concatenate([with_class, without])[:most])

    def _attended_examples(
        self, images: NDArray[np.int64], class_id: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Views of the regions that the agent attends: those on an object, and those off all."""
        owners, boxes, overlaps = [images[:0]], [np.zeros((0, 4), np.float32)], [np.zeros(0)]
        searched = []
        if len(images):
            seeds = whole_images(len(images), [class_id], self._device)
            searched = self._agent.attend(self._images[images].to(self._device), seeds=seeds)
        for image, attended in zip(images, searched, strict=True):
            here = self._objects.in_image(image)
            boxes.append(np.unique(attended.box[::STRIDE], axis=0))
            truths = here.box[here.class_id == class_id]
            overlaps.append(pairwise_iou(boxes[-1], truths).max(axis=1, initial=0))
            owners.append(np.full(len(boxes[-1]), image))
        owner, box, overlap = np.hstack(owners), np.vstack(boxes), np.hstack(overlaps)
        settings = self._config.scorer
        on, off = overlap > settings.positive_iou, overlap < settings.negative_iou
        good, bad = (self._views(owner[rows], class_id, box[rows]) for rows in (on, off))
        return good, bad

    def _views(
        self, images: NDArray[np.int64], class_id: int, boxes: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        if not len(images):
            return np.zeros((0, self._width), np.float32)
        image, box = (torch.tensor(part, device=self._device) for part in (images, boxes))
        state = State.begin(image, torch.full_like(image, class_id), box, self._config.agent)
        observer = self._agent.observer.on(self._on_device)
        return observer(observer.look(state))[:, : self._width].float().cpu().numpy()
