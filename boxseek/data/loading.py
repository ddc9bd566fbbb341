"""From a path to the images to train on, to hold out or to score."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.dataset import Dataset, class_key
from boxseek.data.duplicates import Group, copies_of, find_copies, find_relatives
from boxseek.data.naming import split_name
from boxseek.data.problems import some
from boxseek.data.source import Source, open_source
from boxseek.data.splits import has_objects, held_out_name, paths_of, seeded_split, without


@dataclass(frozen=True)
class TrainingData:
    """Two sets with the same classes and no image in common."""

    train: Dataset
    held_out: Dataset
    notes: list[str]  # lines for the user: what was read, held out and left out

    def with_fewer_negatives(self, most: int, seed: int) -> "TrainingData":
        """Every image with an object, and in each split a seeded sample of `most` others."""

        def thinned(dataset: Dataset) -> Dataset:
            others = [sample.path for sample in dataset if not len(sample.xyxy)]
            kept = set(random.Random(seed).sample(others, min(most, len(others))))
            return replace(dataset, samples=[s for s in dataset if len(s.xyxy) or s.path in kept])

        note = f"Only a seeded sample of {most} images with no object is kept in each split."
        return TrainingData(thinned(self.train), thinned(self.held_out), [*self.notes, note])


def load_dataset(path: str | Path, split: str | None = None) -> Dataset:
    """Read a labelled data set. Its format is recognised from its files.

    `path` is a folder, a JSON, YAML, XML or CSV file of labels, or `voc2007`, which is downloaded.
    Without `split`, the result has every labelled image. Class ids are the same in every split.
    """
    return open_source(path).require_objects().split(split or "all")


def load_for_evaluation(path: str | Path, split: str | None = None) -> Dataset:
    """Without `split`: test if it is labelled, or else val, which may be the seeded one."""
    source = open_source(path).require_objects()
    return source.split(split or next((s for s in ("test", "val") if s in source.splits), "all"))


def load_for_training(
    paths: Sequence[str | Path],
    split: str | None = None,
    classes: Sequence[str] = (),
    *,
    separate_copies: bool = True,
) -> TrainingData:
    """Merge the data sets at `paths` by class name, keeping only `classes` if any are given.

    Held out is val if it shares no image with the training split, or else test, or else a seeded
    part of the training split. No held-out picture is a copy of a training picture, unless
    `separate_copies` is off, as it must be to rebuild the split of a run that was stored without.
    """
    if not paths:
        raise DataError("No data set was given. Give a path, or `voc2007`.")
    sources = [open_source(path, separate_copies=separate_copies) for path in paths]
    if not any(source.everything.classes for source in sources):
        sources[0].require_objects()
    every_class, names = _choose_classes(sources, ()), _choose_classes(sources, classes)
    training = [source.split(_training_split(source, split)) for source in sources]
    notes = [note for dataset in training for note in dataset.notes]
    held_out = [
        source.split(name)
        for source, dataset in zip(sources, training, strict=True)
        if (name := held_out_name(source.splits, dataset.samples))
    ]

    # Every class is kept until the end, since labels help to tell similar pictures apart.
    train, held = _merge(training, every_class), _merge(held_out, every_class)
    if has_objects(held.samples):
        train = replace(train, samples=without(train.samples, paths_of(held.samples)))
        if separate_copies:
            train, held = _without_leaks(train, held, notes)
        notes.append(f"Held out: {len(held):,} images in {held.split}.")
    else:
        pool, relatives = train, find_relatives(train) if separate_copies else []
        train, held = _hold_out(pool, relatives, names)
        if relatives and not held.samples:
            train, held = _without_leaks(*_hold_out(pool, [], names), notes)
        notes.append(f"No split is left to hold out, so a seeded one takes {len(held):,} images.")
    train, held = train.with_classes(names), held.with_classes(names)

    where = some([source.path for source in sources])
    counts = train.object_counts()
    if not counts.any():
        raise DataError(f"{where}: {train.split} has no object of {some(names)} to train on.")
    if not held.samples:
        raise DataError(f"{where}: has too few labelled images to hold one out. Label more.")
    if unseen := [name for name, count in zip(names, counts, strict=True) if count == 0]:
        notes.append(f"Classes with no object to train on: {some(unseen)}.")
    return TrainingData(train, held, notes)


def _hold_out(pool: Dataset, together: list[Group], classes: list[str]) -> tuple[Dataset, Dataset]:
    """A seeded split that is balanced for `classes`."""
    held = paths_of(seeded_split(pool.with_classes(classes).samples, together)[1])
    return (
        replace(pool, samples=without(pool.samples, held)),
        replace(pool, samples=[s for s in pool if s.path in held], split="held-out"),
    )


def _without_leaks(train: Dataset, held: Dataset, notes: list[str]) -> tuple[Dataset, Dataset]:
    """Drop the held-out copies of training pictures, and add to `notes` what was done."""
    both = replace(train, samples=train.samples + held.samples)
    leaked = copies_of(paths_of(train.samples), find_copies(both))
    if not leaked:
        return train, held
    found = (
        f"{len(leaked):,} of the {len(held):,} images in {held.split} are copies of training "
        f"pictures ({some([path.name for path in leaked])})."
    )
    if has_objects(rest := without(held.samples, set(leaked))):
        notes.append(f"{found} They are left out of the scores.")
        return train, replace(held, samples=rest)
    kept, spared = _hold_out(train, find_relatives(train), train.classes)
    if spared.samples:
        notes.append(f"{found} That leaves nothing to score, so a seeded split takes its place.")
        return kept, spared
    notes.append(f"{found} No other picture can be held out, so the scores will be too high.")
    return train, held


def _training_split(source: Source, wanted: str | None) -> str:
    if not source.everything.classes:  # backgrounds need not have the other sets' splits
        has_it = wanted == "all" or split_name(wanted or "") in source.splits
        return (wanted if has_it else source.training_split) or "all"
    if name := wanted or source.training_split:
        return name
    raise DataError(
        f"{source.path}: has no train split, only {some(list(source.splits))}. "
        "Give the folder that holds every split, or choose one with --split."
    )


def _choose_classes(sources: Sequence[Source], wanted: Sequence[str]) -> list[str]:
    known: dict[str, str] = {}
    for source in sources:
        for name in source.everything.classes:
            known.setdefault(class_key(name), name)
    if unknown := [repr(name) for name in wanted if class_key(name) not in known]:
        raise DataError(
            f"No class is called {some(unknown)}. Choose from {some(list(known.values()), 100)}."
        )
    return [known[key] for key in dict.fromkeys(map(class_key, wanted)) or known]


def _merge(datasets: Sequence[Dataset], classes: list[str]) -> Dataset:
    samples = {s.path: s for dataset in datasets for s in dataset.with_classes(classes)}
    split = "+".join(dict.fromkeys(dataset.split for dataset in datasets))
    return Dataset(classes, list(samples.values()), split, declared_classes=_declared(datasets))


def _declared(datasets: Sequence[Dataset]) -> dict[int, str]:
    """The first labelled set's own class ids, and further ids for the classes that others add."""
    labelled = [dataset for dataset in datasets if dataset.classes]
    if not labelled or not labelled[0].declared_classes:
        return {}
    first, *others = (dict(d.declared_classes or dict(enumerate(d.classes))) for d in labelled)
    for name in itertools.chain.from_iterable(other.values() for other in others):
        if class_key(name) not in map(class_key, first.values()):
            first[max(first) + 1] = name
    return first
