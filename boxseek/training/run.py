"""A whole run, from labelled data to a scored model in its folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load

from boxseek.cluster.launch import Services, open_engine
from boxseek.common import VERSION
from boxseek.common.errors import Interrupted, RunError, Stalled
from boxseek.common.progress import Reporter
from boxseek.config.schema import Config
from boxseek.data.loading import TrainingData
from boxseek.methods.agent.training import train_agent
from boxseek.methods.paper.crops import build_cnn
from boxseek.runs.checkpoint import load_checkpoint
from boxseek.runs.folder import RunFolder
from boxseek.training.head_start import head_start
from boxseek.training.inputs import Inputs
from boxseek.training.results import Outcome, save_results
from boxseek.training.session import Session
from boxseek.vision.backbones.dinov2 import Backbone
from boxseek.vision.backbones.weights import digest, read_checkpoint


def run_training(
    config: Config,
    data: TrainingData,
    folder: RunFolder,
    services: Services,
    reporter: Reporter,
    started: float,
    record: dict[str, Any],
) -> None:
    """Train, or go on from the folder's checkpoint. `record` is added to run.json."""
    inputs = _read_inputs(config, data)
    if folder.record.exists():
        before = folder.read_record()
        if before["inputs_sha256"] != inputs.digest():
            raise RunError(
                f"{folder.path}: was trained on other images, labels or backbone weights. Put "
                "them back as they were, or choose another --out."
            )
        if before["status"] == "finished":
            reporter.note(f"{folder.path} has already finished.")
            return
    state = load_checkpoint(folder.checkpoint)
    if not state or state.get("head_start", "neck" not in state):
        inputs = replace(inputs, head_start=head_start(config, inputs, reporter.note))

    name, reason = services.choose(len(inputs.keys))
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine(name, services, config))
        session = Session(config, engine, folder, reporter, state, started)
        stack.callback(session.pool.stop_all)
        url = stack.enter_context(session.metrics.served(config.cluster))
        reporter.note(f"Engine: {name}, {reason}. Metrics: {url}")
        if state:
            reporter.note(f"Resuming after {state['seconds']:.0f} s of work.")
        described = {"boxseek": VERSION, "engine": name, "metrics": url}
        folder.begin(config, record | described | {"inputs_sha256": inputs.digest()})
        folder.rewind_log(session.state["logged"])
        with session.stopping_cleanly(), _recording_outcome(session):
            save_results(session, inputs, _train(session, inputs))


def _read_inputs(config: Config, data: TrainingData) -> Inputs:
    has_backbone = config.method == "agent" or config.uses_neck
    backbone = read_checkpoint(config.backbone.name) if has_backbone else b""
    # Built here only so that an unfit one is refused before anything starts.
    if config.uses_neck:
        Backbone(backbone, config.backbone, torch.device("meta"), torch.float32)
    elif has_backbone:
        build_cnn(config.agent.crop_network, load(backbone))
    keys = {s.path: digest(s.path.read_bytes()) for s in (*data.train, *data.held_out)}
    return Inputs(data, keys, backbone, digest(backbone))


def _train(session: Session, inputs: Inputs) -> Outcome:
    session.state["head_start"] = bool(inputs.head_start)
    if session.config.method == "agent":
        return train_agent(session, inputs)
    # Only now, since numba and scikit-learn take a second to import.
    from boxseek.methods.structured.training import train_structured_svm

    return train_structured_svm(session, inputs)


@contextmanager
def _recording_outcome(session: Session) -> Iterator[None]:
    outcome: dict[str, object] = {"status": "finished"}
    try:
        yield
    except BaseException as error:
        stopped = isinstance(error, KeyboardInterrupt)
        outcome = (
            {"status": "interrupted"} if stopped else {"status": "failed", "error": str(error)}
        )
        if isinstance(error, Interrupted | Stalled):
            session.checkpoint()
        raise
    finally:
        stages = {name: round(value, 1) for name, value in session.state["stage_seconds"].items()}
        # On a full disk this fails too, and must not hide the first error.
        with suppress(*([OSError] if "error" in outcome else [])):
            session.folder.update(**outcome, seconds=round(session.seconds, 1), stages=stages)
