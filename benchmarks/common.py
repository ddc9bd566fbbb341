"""What the benchmarks share: a clock, a table, and generated inputs of VOC's shape."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Heads

CLASSES = 20


def median_seconds(work: Callable[[], object], repeats: int = 5, warm_ups: int = 1) -> float:
    times = []
    for _ in range(warm_ups + repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_ups:])


def wall_seconds(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - started


def show(name: str, value: float, unit: str, note: str = "") -> None:
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{name:<58}{figure:>12} {unit:<11}{note}", flush=True)


def random_world(config: Config, images: int = 1000) -> tuple[AgentBuilder, FeatureMaps, Objects]:
    """Maps of noise, too many for the processor's cache, with three objects and some seeds each."""
    random, grid = np.random.default_rng(0), config.backbone.size // 14
    maps = torch.randn(images, grid, grid, config.neck.channels).half().numpy()
    low = random.uniform(0, 0.6, (3 * images, 2))
    boxes = np.hstack([low, low + random.uniform(0.05, 0.4, low.shape)]).astype(np.float32)
    objects = Objects(
        np.arange(len(boxes)) // 3,
        random.integers(CLASSES, size=len(boxes)),
        boxes,
        np.zeros(len(boxes), bool),
    )
    heads = Heads(config.neck.channels, CLASSES).state_dict(prefix="heads.")
    return AgentBuilder(config, CLASSES, heads), FeatureMaps.of(maps), objects
