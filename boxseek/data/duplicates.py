"""Which images of a data set are one picture, and must stay on one side of a split."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from boxseek.common.files import file_digest
from boxseek.data.dataset import Dataset
from boxseek.data.fingerprints import FingerprintIndex, Fingerprints, labelled_alike

Group = list[Path]

_ROBOFLOW_STEM = re.compile(r".+\.rf\.[0-9A-Za-z]+")
_MAX_VERSIONS = 50  # with more files than this, a name is shared by different pictures
_MANY_COPIES = 100


def find_copies(dataset: Dataset) -> list[Group]:
    """Groups of images with the same bytes, or the same look and labels. Groups may overlap."""
    return [sorted(g) for g in (*_same_bytes(dataset), *_same_look(dataset)) if len(g) > 1]


def find_relatives(dataset: Dataset) -> list[Group]:
    """Disjoint groups of copies, and of Roboflow's augmented versions of one picture.

    Versions are known only by name, which different pictures may share. So this is safe for
    keeping images together, and not for leaving any out.
    """
    paths = (sample.path for sample in dataset if _ROBOFLOW_STEM.fullmatch(sample.path.stem))
    versions = _sharing(paths, lambda path: (path.parent, path.stem.rpartition(".rf.")[0]))
    return connected([*find_copies(dataset), *(g for g in versions if len(g) <= _MAX_VERSIONS)])


def copies_of(originals: set[Path], groups: Iterable[Group]) -> dict[Path, Path]:
    """Each other image that shares a group with one of `originals`, and that original."""
    return {
        path: original
        for group in groups
        if (original := next((path for path in group if path in originals), None))
        for path in group
        if path not in originals
    }


def _same_bytes(dataset: Dataset) -> Iterator[Group]:
    files = {s.path: (s.width, s.height, s.path.stat().st_size) for s in dataset}
    for same_size in _sharing(files, files.get):
        yield from _sharing(same_size, file_digest)


def _same_look(dataset: Dataset) -> Iterator[Group]:
    samples = [dataset[row] for row in labelled_alike(dataset)]
    fingerprints = Fingerprints.of(replace(dataset, samples=samples))
    index, settled = FingerprintIndex(fingerprints), set[int]()
    for row in range(len(samples)):
        if row not in settled:
            copies = index.copies(fingerprints, row).tolist()
            yield [samples[copy].path for copy in copies]
            if len(copies) > _MANY_COPIES:  # looking each of them up would take quadratic time
                settled.update(copies)


def _sharing(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> list[Group]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return [group for group in groups.values() if len(group) > 1]


def connected(groups: Iterable[Group]) -> list[Group]:
    """Join the groups that overlap."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    joined = DisjointSet()
    for group in groups:
        for path in group:
            joined.add(path)
            joined.merge(group[0], path)
    return sorted(sorted(subset) for subset in joined.subsets())
