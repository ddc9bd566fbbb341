"""A whole run, from labelled data to a scored model in its folder."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from boxseek.cluster.launch import Services, open_engine
from boxseek.common import VERSION
from boxseek.common.errors import Interrupted, RunError, Stalled
from boxseek.common.files import digest, file_digest
from boxseek.common.progress import Reporter
from boxseek.config.schema import Config
from boxseek.data.loading import TrainingData
from boxseek.methods import method_for
from boxseek.runs.checkpoint import Checkpoint
from boxseek.runs.folder import RunFolder
from boxseek.training.head_start import head_start
from boxseek.training.inputs import Inputs
from boxseek.training.minutes import refuse_too_short
from boxseek.training.results import save_results
from boxseek.training.session import Session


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
    method = method_for(config)
    backbone = method.read_backbone(config)
    keys = {s.path: file_digest(s.path) for s in (*data.train, *data.held_out)}
    inputs = Inputs(data, keys, backbone, digest(backbone))
    run_id = uuid.uuid4().hex
    if folder.record.exists():
        before = folder.read_record()
        run_id = before.get("id", run_id)
        if before["inputs_sha256"] != inputs.digest():
            raise RunError(
                f"{folder.path}: was trained on other images, labels or backbone weights. Put "
                "them back as they were, or choose another --out."
            )
        if before["status"] == "finished":
            reporter.note(f"{folder.path} has already finished.")
            return
    checkpoint = Checkpoint.load(folder.checkpoint, run_id)
    if not checkpoint.seconds:
        refuse_too_short(config, time.monotonic() - started)
    # A neck that has begun keeps the start that it had, since its schedule follows from that.
    if checkpoint.head_start is not False:
        inputs = replace(inputs, head_start=head_start(config, inputs, reporter.note))
    checkpoint.head_start = bool(inputs.head_start)

    name, reason = services.choose(len(inputs.keys))
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine(name, services, config))
        session = Session(config, engine, folder, reporter, checkpoint, started)
        stack.callback(session.pool.stop_all)
        url = stack.enter_context(session.metrics.served(config.cluster))
        reporter.note(f"Engine: {name}, {reason}. Metrics: {url}")
        if checkpoint.seconds:
            reporter.note(f"Resuming after {checkpoint.seconds:.0f} s of work.")
        described = {"id": run_id, "boxseek": VERSION, "engine": name, "metrics": url}
        folder.begin(config, record | described | {"inputs_sha256": inputs.digest()})
        folder.rewind_log(checkpoint.logged)
        with session.stopping_cleanly(), _recording_outcome(session):
            save_results(session, inputs, method.train(session, inputs))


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
            session.save()
        raise
    finally:
        stages = {name: round(value, 1) for name, value in session.checkpoint.stage_seconds.items()}
        # On a full disk this fails too, and must not hide the first error.
        with suppress(*([OSError] if "error" in outcome else [])):
            session.folder.update(**outcome, seconds=round(session.seconds, 1), stages=stages)
