"""One path's whole data set: read, cleaned and divided into splits."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from boxseek.common.errors import DataError
from boxseek.data.cleaning import clean
from boxseek.data.dataset import Dataset, Sample
from boxseek.data.download import fetch_voc2007
from boxseek.data.duplicates import find_relatives
from boxseek.data.formats import read_annotations
from boxseek.data.layout import absolute
from boxseek.data.naming import split_name
from boxseek.data.problems import Fault, Problem, some, summarise
from boxseek.data.splits import held_out_name, named_splits, paths_of, seeded_split, without


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    everything: Dataset
    named: dict[str, list[Sample]]  # the splits that the files name or imply
    problems: list[Problem]
    separate_copies: bool = True  # whether the seeded split keeps a picture's copies on one side

    @cached_property
    def seeded(self) -> dict[str, list[Sample]]:
        """A seeded `train` and `val`, if no named split is apart from the training images."""
        pool = self.named.get("train") or self.named.get("trainval")
        if not pool or held_out_name(self.named, pool):
            return {}
        dataset = replace(self.everything, samples=pool)
        train, val = seeded_split(pool, find_relatives(dataset) if self.separate_copies else ())
        if not val:  # there may be just one group
            train, val = seeded_split(pool)
        return {"train": train, "val": val} if val else {}

    @cached_property
    def splits(self) -> dict[str, list[Sample]]:
        splits = self.named | self.seeded
        if "train" in splits and "val" in splits:
            both = paths_of(splits["train"] + splits["val"])
            splits.setdefault("trainval", [s for s in self.everything if s.path in both])
        return splits

    @property
    def training_split(self) -> str | None:
        return next((name for name in ("train", "trainval") if name in self.splits), None)

    def split(self, name: str) -> Dataset:
        """One split, with notes on what was read. `all` is every labelled image."""
        name = split_name(name)
        samples = self.everything.samples if name == "all" else self.splits.get(name)
        if samples is None:
            choices = some([*self.splits, "all"], limit=12)
            raise DataError(f"{self.path}: has no labelled split {name!r}. Choose from {choices}.")
        notes = [f"{self.path}: {self.format}, {len(samples):,} images in {name}."]
        if name in ("train", "val") and (seeded := self.seeded):
            notes.append(
                f"No val or test split is apart from the training images, so a seeded split puts "
                f"{len(seeded['val']):,} of {len(seeded['train']) + len(seeded['val']):,} in val."
            )
        if self.problems:
            notes.append(" ".join([*summarise(self.problems), "`boxseek check` lists them all."]))
        return replace(self.everything, samples=samples, split=name, notes=notes)

    def require_objects(self) -> Self:
        if not self.everything.classes:
            raise _no_objects(self.path, self.format, self.problems)
        return self


def open_source(path: str | Path, *, separate_copies: bool = True) -> Source:
    """Read all of it, whichever split is wanted, so that class ids are the same in each.

    The result may be all background, with no classes: see `Source.require_objects`.
    """
    # Compared by listing, since macOS and Windows would take `voc2007` for a local `VOC2007`.
    official = str(path) == "voc2007" and Path("voc2007") not in Path().iterdir()
    path = absolute(fetch_voc2007() if official else Path(path).expanduser())
    try:
        format_name, found = read_annotations(path)
    except OSError as error:
        raise DataError(f"{error.filename}: can't be read ({error.strerror}).") from error
    everything, problems = clean(found)
    if not everything.samples:
        raise _no_objects(path, format_name, problems)
    named = named_splits(everything.samples, found.splits)
    used = {sample.path for members in named.values() for sample in members}
    unused = [sample for sample in without(everything.samples, used) if len(sample.xyxy)]
    problems += [Problem(Fault.NO_SPLIT, sample.path) for sample in unused]
    return Source(path, format_name, everything, named, problems, separate_copies)


def _no_objects(path: Path, format_name: str, problems: list[Problem]) -> DataError:
    causes = [*summarise(problems), *(f"First, {problem}" for problem in problems[:1])]
    cause = " ".join(causes) or "Label some objects first."
    return DataError(f"{path}: has no usable labelled object in {format_name}. {cause}")
