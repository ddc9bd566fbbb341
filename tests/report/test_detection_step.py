import numpy as np

from boxseek.common.windows import Window
from boxseek.config.schema import SearchSettings
from boxseek.methods.agent.ranking import rank
from boxseek.methods.agent.search import Attended


def test_a_trajectory_knows_the_step_that_gave_its_detection():
    """Two searches of three steps, whose best boxes are their last and their middle one."""
    lefts = np.arange(6, dtype=np.float32)[:, None] / 6
    boxes = (lefts * [1, 0, 1, 0] + [0, 0, 0.1, 0.1]).astype(np.float32)
    zeros, ones = np.zeros(6, np.int64), np.ones(6, np.float32)
    quality = np.array([0, 0, 0.9, 0, 0.8, 0], np.float32)
    q = np.zeros((6, 9), np.float32)
    attended = Attended(zeros, np.repeat([0, 1], 3), zeros, ones, boxes, zeros, q, quality)
    found = rank(attended, Window.whole((600, 600)), SearchSettings(), trajectories=True)
    assert [search.detection_step for search in found.trajectories] == [2, 1]
    sources = [search.xyxy[search.detection_step] for search in found.trajectories]
    np.testing.assert_allclose(sources, found.xyxy, atol=1e-3)
