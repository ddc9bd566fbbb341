"""A data set's splits: those that its files name, and a seeded one where none is held out."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from boxseek.data.dataset import Sample
from boxseek.data.duplicates import Group

HELD_OUT_SHARE = 0.2
MAX_HELD_OUT = 1000
_MIN_TRAINING_IMAGES = 3  # of each class, where the data allow it


def named_splits(
    samples: list[Sample], declared: Mapping[str, set[Path]]
) -> dict[str, list[Sample]]:
    """The samples of each declared split that has labels, and of `train` where it is implied."""
    # A split with no object is unlabelled, unless the whole set is background.
    is_labelled = has_objects if has_objects(samples) else any
    splits = {name: [s for s in samples if s.path in paths] for name, paths in declared.items()}
    splits = {name: members for name, members in splits.items() if is_labelled(members)}
    if "train" not in splits:
        if "trainval" not in splits:
            held = {path for name in ("val", "test") for path in declared.get(name, ())}
            if is_labelled(rest := without(samples, held)):
                splits["train"] = rest
        elif "val" in splits and (rest := without(splits["trainval"], paths_of(splits["val"]))):
            splits["train"] = rest
    return splits


def held_out_name(splits: Mapping[str, list[Sample]], training: list[Sample]) -> str | None:
    """`val`, or else `test`, if it shares no image with `training`."""
    seen = paths_of(training)
    names = (name for name in ("val", "test") if name in splits)
    return next((name for name in names if seen.isdisjoint(paths_of(splits[name]))), None)


def seeded_split(
    samples: list[Sample], together: Sequence[Group] = ()
) -> tuple[list[Sample], list[Sample]]:
    """Training and held-out samples, with each group in `together` on one side.

    Images are drawn by a hash of their names, so the split is the same on every machine and in
    every format, and changes little when images are added. None is held out if none can be spared.
    """
    first = {path: group[0] for group in together for path in group}
    groups: dict[Path, list[Sample]] = {}
    for sample in sorted(samples, key=lambda s: hashlib.sha256(os.fsencode(s.path.stem)).digest()):
        groups.setdefault(first.get(sample.path, sample.path), []).append(sample)
    positives = [group for group in groups.values() if _images_by_class(group)]
    backgrounds = [group for group in groups.values() if not _images_by_class(group)]

    share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(samples))
    wanted = max(1, round(share * sum(map(len, positives))))
    positives.sort(key=lambda group: len(group) > wanted)  # oversized groups are a last resort
    held = _draw(positives, wanted, _MIN_TRAINING_IMAGES) or _draw(positives, wanted, 1)
    if held:
        wanted = len(held) + int(share * sum(map(len, backgrounds)))
        for group in backgrounds:
            if len(held) + len(group) <= wanted:
                held |= paths_of(group)
    return without(samples, held), [sample for sample in samples if sample.path in held]


def has_objects(samples: Sequence[Sample]) -> bool:
    return any(len(sample.xyxy) for sample in samples)


def paths_of(samples: Sequence[Sample]) -> set[Path]:
    return {sample.path for sample in samples}


def without(samples: Sequence[Sample], paths: set[Path]) -> list[Sample]:
    return [sample for sample in samples if sample.path not in paths]


def _draw(groups: list[list[Sample]], wanted: int, least: int) -> set[Path]:
    """Take groups in turn, unless that leaves a class under `least` or half of its images."""
    images = _images_by_class([sample for group in groups for sample in group])
    spare = Counter({class_id: min(n - least, n // 2) for class_id, n in images.items()})
    held: set[Path] = set()
    for group in groups:
        if len(held) >= wanted or (held and len(group) > wanted):
            break
        taken = _images_by_class(group)
        if all(count <= spare[class_id] for class_id, count in taken.items()):
            held |= paths_of(group)
            spare.subtract(taken)
    return held


def _images_by_class(samples: Sequence[Sample]) -> Counter[int]:
    return Counter(c for s in samples for c in set(s.class_id[~s.difficult].tolist()))
