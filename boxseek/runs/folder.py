"""The folder that a run owns, and the rules that keep it from being overwritten."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Self

import filelock
import tomli_w
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from boxseek.common.errors import RunError
from boxseek.common.files import check_writable, write_atomically
from boxseek.config.presets import build_config, flatten
from boxseek.config.schema import FORMAT_1_BACKBONE, Config
from boxseek.runs.documents import read_document

FORMAT_VERSION = 1
MIN_FREE_MB = 100  # for the default preset's checkpoint, twice over while it is being replaced


@with_config(ConfigDict(extra="allow"))
class Record(TypedDict):
    """run.json."""

    format: int
    status: Literal["running", "interrupted", "failed", "finished"]
    error: NotRequired[str | None]
    id: NotRequired[str]  # which its checkpoint has too
    boxseek: str  # the version that trained it
    preset: str
    data: Annotated[list[str], Field(min_length=1)]
    split: str | None
    separate_copies: Annotated[bool, Field(default=False)]  # 0.3.0 split without looking for them
    held_out: NotRequired[str]
    train_images: int
    inputs_sha256: Annotated[str, Field(default="")]  # of the images, labels and backbone
    engine: NotRequired[str]
    metrics: NotRequired[str]  # their URL
    seconds: NotRequired[float]
    stages: NotRequired[dict[str, float]]  # the seconds in each


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.record = path / "run.json"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint"
        self.model = path / "model"
        self.scores = path / "eval" / "scores.json"
        self.detections = path / "eval" / "detections.json"
        self.images = path / "eval" / "images.json"
        self.report = path / "report.html"

    @classmethod
    @contextmanager
    def claim(cls, path: Path, *, resume: bool) -> Iterator[Self]:
        """Hold the folder against other runs. One that we made and left empty goes again."""
        folder, is_new = cls(path), not path.exists()
        lock = filelock.FileLock(path / ".lock", timeout=0)
        try:
            check_writable(path)
            lock.acquire()
        except filelock.Timeout:
            raise RunError(f"{path}: another run is using it. Choose another --out.") from None
        except OSError as error:
            raise RunError(
                f"{path}: can't be a run's folder ({error.strerror}). Choose another --out."
            ) from error
        try:
            folder._refuse_to_overwrite(resume)
            folder._refuse_a_full_disk()
            yield folder
        finally:
            if not folder.record.exists():
                (path / ".lock").unlink(missing_ok=True)
            lock.release()
            if is_new:
                with suppress(OSError):
                    path.rmdir()

    def _refuse_to_overwrite(self, resume: bool) -> None:
        if self.record.exists():
            if not resume:
                raise RunError(
                    f"{self.path}: already holds a run. Pass --resume to go on with it, or choose "
                    "another --out."
                )
            return
        ours = (
            self.config,
            self.metrics,
            self.checkpoint,
            self.model,
            self.scores.parent,
            self.report,
        )
        if taken := [path.name for path in ours if path.exists()]:
            raise RunError(f"{self.path}: already holds {', '.join(taken)}. Choose another --out.")

    def _refuse_a_full_disk(self) -> None:
        if (free_mb := shutil.disk_usage(self.path).free // 10**6) < MIN_FREE_MB:
            raise RunError(
                f"{self.path}: its disk has {free_mb} MB of space left, and a run needs "
                f"{MIN_FREE_MB}. Make room, or choose another --out."
            )

    def begin(self, config: Config, record: dict[str, Any]) -> None:
        self.update(format=FORMAT_VERSION, status="running", error=None, **record)
        write_atomically(self.config, tomli_w.dumps(config.model_dump(exclude_none=True)))

    def read_config(self) -> Config:
        config = build_config(file=self.config)
        if "cluster" not in config.model_fields_set:  # the last table in the file
            raise RunError(f"{self.config}: is cut short. Copy it again, or choose another --out.")
        given = config.backbone.model_fields_set
        former = {name: value for name, value in FORMAT_1_BACKBONE.items() if name not in given}
        return config.model_copy(update={"backbone": config.backbone.model_copy(update=former)})

    def read_record(self) -> Record:
        if not self.record.exists():
            raise RunError(f"{self.path}: is not a run's folder, since it holds no run.json.")
        return read_document(self.record, Record, RunError, FORMAT_VERSION)

    def update(self, **fields: object) -> None:
        record = dict(self.read_record()) if self.record.exists() else {}
        write_atomically(self.record, json.dumps(record | fields, indent=2) + "\n")

    def check_same_settings(self, config: Config) -> None:
        """The backbone's name may change, since the run compares its weights by their digest."""
        free: dict[str, Any] = {"cluster": True, "backbone": {"name"}}
        before, now = (
            flatten(one.model_dump(exclude=free)) for one in (self.read_config(), config)
        )
        if changes := [f"{k} was {v}, not {now[k]}" for k, v in before.items() if now[k] != v]:
            raise RunError(
                f"{self.path}: can't be resumed with other settings ({'; '.join(changes)}). "
                "Leave them as they were, or choose another --out."
            )

    def log(self, row: dict[str, Any]) -> None:
        try:
            with self.metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise RunError(
                f"{self.metrics}: could not be written ({error.strerror}). Make room, then pass "
                "--resume."
            ) from error

    def read_log(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl, less any that a crash has torn."""
        rows = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            with suppress(ValueError, RecursionError):
                rows.append(json.loads(line))
        return [row for row in rows if isinstance(row, dict) and isinstance(row.get("kind"), str)]

    def logged_bytes(self) -> int:
        return self.metrics.stat().st_size if self.metrics.exists() else 0

    def rewind_log(self, length: int) -> None:
        """Forget the rows of work that a checkpoint does not hold, and a torn last one."""
        with self.metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read(length).rfind(b"\n") + 1)
