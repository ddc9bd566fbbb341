"""boxseek beside a fine-tuned torchvision detector, from a cold start on the same data.

python -m benchmarks.finetuning DATA [--split train] [--minutes 5]

boxseek runs with its defaults, and its time includes scoring and the report. The peer gets
--minutes for training alone, or as long as boxseek took if that is more.

The peer is a Faster R-CNN with a feature pyramid on timm's ImageNet ResNet-18, set to make the
most of a few CPU-minutes: small images, few proposals, a narrow head, frozen early layers and
batch norm, bf16 where there is any, mirrored images, and AdamW on a schedule that fits the time.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import timm
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

import boxseek
from benchmarks.common import show
from boxseek.common.detections import Detections
from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.devices import mixed_precision, pick_dtype
from boxseek.data.dataset import Dataset, Sample
from boxseek.evaluation.average_precision import score
from boxseek.learner.schedules import rate_factor

SIZE, WIDTH, BATCH, RATE = 384, 96, 2, 4e-4
CPU = torch.device("cpu")


def build_peer(classes: int) -> FasterRCNN:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    for name, value in resnet.named_parameters():
        value.requires_grad_(name.startswith(("layer2", "layer3", "layer4")))
    layers = {"layer2": "0", "layer3": "1", "layer4": "2"}
    model = FasterRCNN(
        BackboneWithFPN(resnet, layers, [128, 256, 512], WIDTH),
        min_size=SIZE,
        rpn_anchor_generator=AnchorGenerator(((24,), (56,), (120,), (240,)), ((0.5, 1, 2),) * 4),
        rpn_pre_nms_top_n_train=400,
        rpn_post_nms_top_n_train=300,
        rpn_post_nms_top_n_test=300,
        box_roi_pool=MultiScaleRoIAlign(["0", "1", "2"], 5, 1),
        box_head=TwoMLPHead(WIDTH * 25, 512),
        box_predictor=FastRCNNPredictor(512, classes + 1),
        box_batch_size_per_image=128,
        box_score_thresh=0.001,
    )
    return model.to(memory_format=torch.channels_last)


def load(sample: Sample) -> tuple[torch.Tensor, torch.Tensor]:
    """Pixels, and what to multiply the image's own coordinates by."""
    picture, size = read_image(sample.path, at_least=SIZE)
    pixels = Window.whole(size).resample(picture, (SIZE, SIZE))
    scale = SIZE / torch.tensor([sample.width, sample.height] * 2)
    return torch.from_numpy(pixels).permute(2, 0, 1), scale


def train_peer(dataset: Dataset, seconds: float) -> FasterRCNN:
    started = time.monotonic()
    model, loaded = build_peer(len(dataset.classes)).train(), [(load(s), s) for s in dataset]
    model.backbone.body.eval()
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    while (progress := (time.monotonic() - started) / seconds) < 1:
        images, targets = [], []
        for (pixels, scale), sample in random.sample(loaded, BATCH):
            boxes = torch.from_numpy(sample.xyxy) * scale
            if random.random() < 0.5:
                pixels, boxes[:, 0::2] = pixels.flip(2), SIZE - boxes[:, [2, 0]]
            images.append(pixels / 255)
            targets.append({"boxes": boxes, "labels": torch.from_numpy(sample.class_id) + 1})
        with mixed_precision(CPU, pick_dtype(CPU)):
            loss = sum(model(images, targets).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = RATE * rate_factor(progress)
        optimiser.step()
    return model.eval()


@torch.inference_mode()
def detect(model: FasterRCNN, sample: Sample) -> Detections:
    pixels, scale = load(sample)
    [found] = model([pixels / 255])
    columns = (found["boxes"] / scale, found["scores"], found["labels"] - 1)
    return Detections(*(column.numpy() for column in columns))


def main(data: Path, split: str, minutes: float, out: Path | None) -> None:
    held = [name for name in ("val", "test") if name not in split]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BOXSEEK_CACHE"] = folder  # cold
        run, started = out or Path(folder) / "run", time.monotonic()
        boxseek.train(data, run, split=split, quiet=True)
        seconds = time.monotonic() - started
        ours = {name: boxseek.evaluate(data, split=name, model=run, quiet=True) for name in held}
    for name, result in ours.items():
        show(f"boxseek, {name}", 100 * result.map, "mAP", f"in {seconds:.0f} s")

    random.seed(torch.manual_seed(0).initial_seed())
    seconds = max(seconds, 60 * minutes)
    model = train_peer(boxseek.load_dataset(data, split), seconds)
    for name in held:
        held_out = boxseek.load_dataset(data, name)
        found = [detect(model, sample) for sample in held_out]
        theirs = score(held_out, found).map
        show(f"Faster R-CNN, ResNet-18, {name}", 100 * theirs, "mAP", f"in {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--split", default="train", help="to train on")
    parser.add_argument("--out", type=Path, help="keep the boxseek run here")
    main(**vars(parser.parse_args()))
