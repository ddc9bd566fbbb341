"""The folder that a run owns, and the rules that keep it from being overwritten."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import filelock
import tomli_w

from boxseek.common.errors import RunError
from boxseek.common.files import write_atomically
from boxseek.config.presets import build_config, flatten
from boxseek.config.schema import Config

FORMAT_VERSION = 1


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
            path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise RunError(f"{path}: another run is using it. Choose another --out.") from None
        except OSError as error:
            raise RunError(f"{path}: can't be a run's folder ({error.strerror}).") from error
        try:
            folder._refuse_to_overwrite(resume)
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

    def begin(self, config: Config, record: dict[str, Any]) -> None:
        self.update(format=FORMAT_VERSION, status="running", error=None, **record)
        write_atomically(self.config, tomli_w.dumps(config.model_dump(exclude_none=True)))

    def read_config(self) -> Config:
        return build_config(file=self.config)

    def read_record(self) -> dict[str, Any]:
        try:
            record = dict(json.loads(self.record.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise RunError(f"{self.path}: is not a run's folder ({error}).") from error
        if record.get("format") != FORMAT_VERSION:
            raise RunError(f"{self.record}: is not format {FORMAT_VERSION}. Upgrade boxseek.")
        return record

    def update(self, **fields: object) -> None:
        record = self.read_record() if self.record.exists() else {}
        write_atomically(self.record, json.dumps(record | fields, indent=2) + "\n")

    def check_same_settings(self, config: Config) -> None:
        before, now = (
            flatten(one.model_dump(exclude={"cluster"})) for one in (self.read_config(), config)
        )
        if changes := [f"{k} was {v}, not {now[k]}" for k, v in before.items() if now[k] != v]:
            raise RunError(
                f"{self.path}: can't be resumed with other settings ({'; '.join(changes)}). "
                "Leave them as they were, or choose another --out."
            )

    def log(self, row: dict[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def logged_bytes(self) -> int:
        return self.metrics.stat().st_size if self.metrics.exists() else 0

    def rewind_log(self, length: int) -> None:
        """Forget the rows of work that a checkpoint does not hold."""
        with self.metrics.open("ab") as file:
            file.truncate(min(length, self.logged_bytes()))
