import os
import subprocess
import sys

import pytest

from tests.format1.test_format1 import HERE

PROGRAM = """
import multiprocessing, sys
from pathlib import Path
import boxseek, torch

torch.set_num_threads(2)
here = Path(sys.argv[1])
pictures = sorted(here.glob("data/JPEGImages/val_*"))

def best(_=None):
    found = [detector.predict(pictures[0], 0), *detector.predict(pictures, 0)]
    return torch.tensor([one.confidence[0] for one in found]).numpy()

def best_in_a_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(best).get(timeout=120)

for name in ("default", "structured-paper"):
    detector = boxseek.Detector.load(
        here / "models" / name, backbone=here / "vit", device="cpu", precision="fp32"
    )
    torch.ones(2**20).sum()  # starts OpenMP's threads, as loading a full-sized model does
    before, expected, after = best_in_a_fork(), best(), best_in_a_fork()
    assert abs(before - expected).max() < 1e-3 and abs(after - expected).max() < 1e-3
    assert torch.get_num_threads() == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_a_forked_worker_predicts_before_and_after_its_parent_has():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", PROGRAM, HERE], env=environment, check=True)
