"""How --minutes is divided among the stages, and how little is too little."""

import math
import time

from PIL import Image

from boxseek.common.errors import ConfigError
from boxseek.common.files import digest
from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.config.schema import Config
from boxseek.training.session import Session
from boxseek.vision.tokens import Tokeniser

ENCODING_SHARE = 0.6  # of the whole time, at most
NECK_SHARE = 0.55  # of what encoding leaves
SVM_SHARE = 0.3  # of what the features leave; reranking and scoring need the rest
CLOSING_SECONDS = 12  # kept back for the model, the report and stopping
MIN_LEARNING_SECONDS = 6
MIN_IMAGES = 64  # encoded however short the time is
LEARNING_IN_IMAGES = 100  # the shortest useful training costs as much as encoding this many


def agent_seconds(session: Session, held_out_share: float) -> float:
    # Searching and scoring an image take about three times as long as mapping it did.
    scoring = 3 * session.checkpoint.stage_seconds["map"] * held_out_share
    return max(session.seconds_left - scoring - CLOSING_SECONDS, session.seconds_left / 3)


def refuse_too_short(config: Config, spent: float, work: float = 0) -> None:
    """`spent` seconds have gone, and the run can't do with less than `work` more on its images."""
    needed = (spent + work + MIN_LEARNING_SECONDS + CLOSING_SECONDS) / 60
    if config.minutes is not None and config.minutes < needed:
        raise ConfigError(
            f"--minutes {config.minutes:g} is too short to learn anything on this machine. Allow "
            f"at least {math.ceil(12 * needed) / 10:g}, or choose a quicker --preset."
        )


def encoding_seconds(config: Config, checkpoint: bytes) -> float:
    """What one more image costs on this node, with all its threads at work."""
    target, picture = (
        Target(config.cluster.device, config.cluster.precision),
        Image.new("RGB", (4, 3)),
    )
    tokeniser = Tokeniser(lambda: checkpoint, digest(checkpoint), config.backbone, target)
    pixels, seconds = tokeniser.resizer(picture, Window.whole(picture.size)), []
    for _ in range(2):  # the first call warms up
        started = time.monotonic()
        tokeniser([pixels]).values.cpu()
        seconds.append(time.monotonic() - started)
    return min(seconds)
