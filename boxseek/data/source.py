"""One path's whole data set: read, cleaned and divided into splits."""

from dataclasses import dataclass, replace
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.cleaning import clean
from boxseek.data.dataset import Dataset, Sample
from boxseek.data.download import fetch_voc2007
from boxseek.data.formats import read_annotations
from boxseek.data.layout import absolute
from boxseek.data.naming import split_name
from boxseek.data.problems import Fault, Problem, some, summarise
from boxseek.data.splits import complete_splits, without


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    everything: Dataset
    splits: dict[str, list[Sample]]
    made_up: bool  # whether `train` and `val` come from the seeded split
    problems: list[Problem]

    @property
    def training_split(self) -> str | None:
        return next((name for name in ("train", "trainval") if name in self.splits), None)

    def split(self, name: str) -> Dataset:
        """One split, with notes on what was read. `all` is every labelled image."""
        name = split_name(name)
        splits = self.splits | {"all": self.everything.samples}
        if name not in splits:
            choices = some(list(splits), limit=12)
            raise DataError(f"{self.path}: has no labelled split {name!r}. Choose from {choices}.")
        notes = [f"{self.path}: {self.format}, {len(splits[name]):,} images in {name}."]
        if self.made_up and name in ("train", "val"):
            notes.append(
                f"No val or test split is apart from the training images, so a seeded split puts "
                f"{len(splits['val']):,} of {len(splits['train']) + len(splits['val']):,} in val."
            )
        if self.problems:
            notes.append(" ".join([*summarise(self.problems), "`boxseek check` lists them all."]))
        return replace(self.everything, samples=splits[name], split=name, notes=notes)


def open_source(path: str | Path) -> Source:
    """Read all of it, whichever split is wanted, so that class ids are the same in each."""
    # Compared by listing, since macOS and Windows would take `voc2007` for a local `VOC2007`.
    official = str(path) == "voc2007" and Path("voc2007") not in Path().iterdir()
    path = absolute(fetch_voc2007() if official else Path(path).expanduser())
    try:
        format_name, found = read_annotations(path)
    except OSError as error:
        raise DataError(f"{error.filename}: can't be read ({error.strerror}).") from error
    everything, problems = clean(found)
    if not everything.classes:
        causes = [*summarise(problems), *(f"First, {problem}" for problem in problems[:1])]
        cause = " ".join(causes) or "Label some objects first."
        raise DataError(f"{path}: has no usable labelled object in {format_name}. {cause}")
    splits, made_up = complete_splits(everything.samples, found.splits)
    used = {sample.path for members in splits.values() for sample in members}
    unused = [sample for sample in without(everything.samples, used) if len(sample.xyxy)]
    problems += [Problem(Fault.NO_SPLIT, sample.path) for sample in unused]
    return Source(path, format_name, everything, splits, made_up, problems)
