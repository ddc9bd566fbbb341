"""What a CPU can check of the CUDA path, so that it does not rot between runs on a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import boxseek
from boxseek.common.boxes import pairwise_iou
from boxseek.common.errors import DataError
from tests.cuda.roles import config_on, learn, roles

WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Waits(TorchDispatchMode):
    """Lists the operations for which a GPU would have to stop and tell the host a value."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten.index.Tensor:  # only a mask makes its shape depend on data
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = WAITING_TAGS & set(operation.tags)
        if waits:
            self.seen.append(str(operation))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("wait", [torch.Tensor.nonzero, lambda x: x[x > 0], lambda x: int(x[0])])
def test_a_wait_is_noticed(wait):
    with Waits() as waits:
        wait(torch.ones(3))
    assert waits.seen


def test_stepping_and_updating_read_no_value_back():
    learner, actor = roles(config_on("cpu"))
    learn(learner, actor, 1)
    learner._target_thread = None  # a GPU has no second thread, and the mode would not see into it
    with Waits() as waits:
        actor._play_chunk()
        learner._update()
    assert waits.seen == []


def test_prediction_in_batches_keeps_order_and_passes_over_a_bad_file(tiny_run, shapes, tmp_path):
    (tmp_path / "bad.jpg").write_text("not a picture")
    files = [sample.path for sample in boxseek.load_dataset(shapes, "val")][:7]
    detector = boxseek.Detector.load(tiny_run, device="cpu", precision="fp32")
    expected = detector.predict(files, 0.05)

    detector._batch = 3  # as on a GPU
    outcomes = list(detector.stream([*files[:4], tmp_path / "bad.jpg", *files[4:]], 0.05))

    assert isinstance(outcomes.pop(4), DataError)
    assert sum(map(len, expected)) >= len(files)
    for alone, (_, batched) in zip(expected, outcomes, strict=True):
        assert batched.class_id.tolist() == alone.class_id.tolist()
        assert (pairwise_iou(batched.xyxy, alone.xyxy).diagonal() > 0.99).all()
