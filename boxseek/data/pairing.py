"""Giving labels their image, and each image its split. Every format goes through `pair`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.labels import Annotations, ImageLabels
from boxseek.data.layout import Layout, closeness
from boxseek.data.naming import as_path, folder_split, is_image_name, split_in, stem_key
from boxseek.data.parsing import read_lines
from boxseek.data.problems import Fault, Problem


@dataclass(frozen=True)
class Entry:
    """One image's labels, before the image is found."""

    file: Path
    labels: ImageLabels | Problem  # or why they can't be used
    name: str = ""  # of the image, as the file has it
    sidecar: bool = False  # whether the file is named after its one image
    split: str | None = None

    @property
    def wanted(self) -> Path:
        """The path that the entry gives its image. Its folders may be stale."""
        return self.file.with_suffix("") if self.sidecar else as_path(self.name)


def sidecars(
    files: Iterable[Path], read: Callable[[Path], tuple[ImageLabels, str]]
) -> Iterator[Entry]:
    """Read one label file an image. `read` also gives the image's name as the file has it."""
    for file in files:
        try:
            yield Entry(file, *read(file), sidecar=True)
        except DataError as error:
            yield Entry(
                file, Problem.from_error(Fault.UNREADABLE_LABELS, file, error), sidecar=True
            )


def pair(layout: Layout, entries: Iterable[Entry]) -> Annotations:
    """Bind each entry to its image, and take the splits that entries or their files name."""
    found = Annotations()
    claims, lost = _claims(layout, entries)
    for image, rivals in claims.items():
        if len(rivals) > 1:
            best = max(_strength(entry, image) for entry in rivals)
            lost += [entry for entry in rivals if _strength(entry, image) < best]
            rivals = [entry for entry in rivals if _strength(entry, image) == best]
        usable = [entry.labels for entry in rivals if isinstance(entry.labels, ImageLabels)]
        found.problems += [entry.labels for entry in rivals if isinstance(entry.labels, Problem)]
        if not usable:
            continue
        if other := next((one for one in usable if one.objects != usable[0].objects), None):
            raise DataError(
                f"{image}: is labelled twice and differently, in {usable[0].file} and in "
                f"{other.file}. Keep one entry, or give the path of one file."
            )
        found.images[image] = usable[0]
        for entry in rivals:
            if split := _split_of(layout, entry):
                found.splits.setdefault(split, set()).add(image)
    found.problems += [_missing(layout, entry) for entry in lost]
    if layout.path.is_dir():
        found.unlabelled = [image for image in layout.images if image not in claims]
    return found


def assign_splits(layout: Layout, found: Annotations) -> Annotations:
    """Where the labels name no split, take them from list files, or else from folders' names."""
    if found.splits or not layout.path.is_dir():
        return found
    known = {*found.images, *found.unlabelled} if found.bare_is_background else found.images
    for file in layout.split_lists:
        members = found.splits.setdefault(folder_split(file.stem) or file.stem.lower(), set())
        for line in filter(None, read_lines(file)):
            if (image := layout.find_image(line, file)) and image in known:
                members.add(image)
            else:
                found.problems.append(Problem(Fault.UNKNOWN_ENTRY, file, f"lists {line!r}."))
    if not any(found.splits.values()):
        for image in known:
            file = found.images[image].file if image in found.images else image
            if split := layout.split_of(image.parent) or layout.split_of(file.parent):
                found.splits.setdefault(split, set()).add(image)
    return found


def _claims(
    layout: Layout, entries: Iterable[Entry]
) -> tuple[dict[Path, list[Entry]], list[Entry]]:
    """The entries that mean each image, and those whose image is missing."""
    lost = []
    neighbours = defaultdict(list)
    for entry in entries:
        if image := _find(layout, entry):
            wanted = entry.wanted
            folder = entry.sidecar or entry.file, wanted.parts[:-1]
            neighbours[folder].append((closeness(image, wanted), image, entry))
        else:
            lost.append(entry)
    claims: dict[Path, list[Entry]] = defaultdict(list)
    for group in neighbours.values():
        # Where `day1`'s other labels found their images in `day1`, `day2/a.jpg` is a namesake.
        best = max(fit for fit, _, _ in group)
        # So is `a.png` for `a.jpg`, in a folder where no other name was found as it is written.
        homes = {image.parent for _, image, entry in group if _has_suffix_of(entry, image)}
        for fit, image, entry in group:
            elsewhere = homes and image.parent not in homes and _is_other_type(entry, image)
            (claims[image] if fit == best and not elsewhere else lost).append(entry)
    return claims, lost


def _has_suffix_of(entry: Entry, image: Path) -> bool:
    return entry.name.lower().endswith(image.suffix.lower())


def _is_other_type(entry: Entry, image: Path) -> bool:
    """Whether the entry names `a.jpg` and got `a.png`. A stale name says nothing of that."""
    name = as_path(entry.name).name
    return (
        is_image_name(name)
        and stem_key(name) == stem_key(image.name)
        and not _has_suffix_of(entry, image)
    )


def _find(layout: Layout, entry: Entry) -> Path | None:
    file, name = entry.file, entry.name
    if not entry.sidecar:
        return layout.image_at(name, file) or layout.find_image(name, file)
    # The stem goes first, because the name inside goes stale when images are renamed.
    return layout.find_image(file.stem, file, written=name) or layout.find_image(name, file)


def _strength(entry: Entry, image: Path) -> tuple[object, ...]:
    """Of two entries that mean one image, the stronger names it more exactly."""
    name = entry.wanted.name
    return (
        stem_key(name) == stem_key(image.name),
        closeness(image, entry.wanted) if entry.sidecar else _ends_with(image, entry.wanted),
        name == image.name,
        name == image.stem,
    )


def _ends_with(image: Path, wanted: Path) -> bool:
    return len(wanted.parts) == 1 or wanted.parent.name == image.parent.name


def _split_of(layout: Layout, entry: Entry) -> str | None:
    if entry.sidecar:
        return None
    return entry.split or split_in(entry.file.stem) or layout.split_of(entry.file.parent)


def _missing(layout: Layout, entry: Entry) -> Problem:
    if not entry.sidecar:
        detail = f"{entry.file.name} lists it, but it is not under {layout.root}."
        return Problem(Fault.MISSING_IMAGE, entry.file.parent / entry.name, detail)
    if isinstance(entry.labels, Problem):
        return entry.labels
    return Problem(Fault.MISSING_IMAGE, entry.file, "no image of its own has its name.")
