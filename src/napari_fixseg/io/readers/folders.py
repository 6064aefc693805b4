"""A folder of frames. The numbers in the files' names give the order, and may also give channels and positions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from ...arrays.grid import Shape
from ...arrays.lazy import LazyArray, stacked
from ...files import watch
from .stored import Positions, StoredImage, named

NUMBER = re.compile(r"(\d+\.\d+(?= ?(?:m?s|sec|min|h|[uµ]m)(?![a-z]))|\d+)")  # a decimal only before a unit
WORDS = {"T": "t time frame tp", "Z": "z", "C": "c ch channel w", "P": "p pos position xy well field fov site"}
ROLES = {word: role for role, words in WORDS.items() for word in words.split()}
OPEN_FILES = 4  # for each channel

Opener = Callable[[Path], StoredImage]
Place = dict[str, tuple[float, ...]]  # a file's numbers, by their role


def open_folder(files: list[Path], opener: Opener) -> Positions:
    found: dict[str, dict[Path, Place]] = defaultdict(dict)
    for series in _series(sorted(files, key=_natural)):
        for name, file, place in _placed(series):
            found[name][file] = place
    for name, places in list(found.items()):
        first = next(iter(places))
        if list(places[first]) == ["?"] and "T" in opener(first).axes:  # movies, not frames
            del found[name]
            found |= {file.name: {file: {}} for file in places}
    return named(list(found), [partial(_stored, places, opener) for places in found.values()])


def _numbers(file: Path) -> tuple[float, ...]:
    return tuple(float(text) if "." in text else int(text) for text in NUMBER.findall(file.stem))


def _pattern(file: Path) -> str:
    return NUMBER.sub("0", file.stem.lower())


def _natural(file: Path) -> list[tuple[str, float]]:
    return list(zip(_pattern(file).split("0"), (*_numbers(file), -1), strict=True))


def _series(files: list[Path]) -> list[list[Path]]:
    """The files whose names differ only in numbers. One that is alone beside such a series is not a frame."""
    groups = defaultdict(list)
    for file in files:
        groups[_pattern(file), file.suffix.lower().replace("jpeg", "jpg")[:4]].append(file)
    series = {key: group for key, group in groups.items() if len(group) > 1}
    strays = {key: group[0] for key, group in groups.items() if len(group) == 1}
    if not series:
        return [files]
    for (pattern, suffix), frames in series.items():
        numbers, start = set(map(_numbers, frames)), pattern.partition("0")[0].rstrip(" _-(")
        for (own, kind), stray in strays.items():
            alike = kind == suffix and (own.startswith(pattern) or own == start)
            if 2 * len(strays) > len(files) or (alike and _numbers(stray)[: pattern.count("0")] not in numbers):
                raise ValueError(f"is '{stray.name}' a frame? Name it like '{frames[0].name}', or move it out.")
    return list(series.values())


def _placed(files: list[Path]) -> list[tuple[str, Path, Place]]:
    """Each file's position, and its place in that."""
    if len(set(map(_pattern, files))) > 1 or len(files) == 1:
        return [("", file, {"?": (i,)}) for i, file in enumerate(files)]
    numbers = list(map(_numbers, files))
    words = re.findall(r"([a-z]*)[ _=-]?0", _pattern(files[0]))
    counts = [len(set(column)) for column in zip(*numbers, strict=True)]
    roles = {i: ROLES.get(words[i], "?") for i, count in enumerate(counts) if count > 1}
    unknown = [i for i, role in roles.items() if role == "?"]
    if len(unknown) > 1 and "T" not in roles.values() and _restarts(numbers, unknown):
        roles[unknown[-1]] = "T"
    times = [i for i, role in roles.items() if role == "T"]
    for i, role in roles.items():
        if role == "?" and times:  # a time stamp goes with the frame's number, and a well does not
            pairs = {(row[i], *(row[t] for t in times)) for row in numbers}
            complete = len(pairs) >= 0.75 * counts[i] * len({pair[1:] for pair in pairs})
            roles[i] = "P" if complete else ""
        elif role == "?" and words[i] == "s" and len(roles) > 1:
            roles[i] = "P"
    placed = []
    for file, row in zip(files, numbers, strict=True):
        place = {role: tuple(row[i] for i in roles if roles[i] == role) for role in "T?ZC" if role in roles.values()}
        parts = NUMBER.split(files[0].stem)
        for i, role in roles.items():
            parts[2 * i + 1] = NUMBER.findall(file.stem)[i] if role == "P" else "#"
        placed.append(("".join(parts) + files[0].suffix, file, place))
    return placed


def _restarts(numbers: list[tuple[float, ...]], fields: list[int]) -> bool:
    """Whether the last of these numbers counts anew for each value of the others, as frames do in each well."""
    counts = defaultdict(set)
    for row in numbers:
        counts[tuple(row[i] for i in fields[:-1])].add(row[fields[-1]])
    return all(min(count) <= 1 and min(count) + 1 in count for count in counts.values())


def _stored(places: dict[Path, Place], opener: Opener) -> StoredImage:
    files = list(places)
    axes = "".join(places[files[0]])
    values = [sorted({place[axis] for place in places.values()}) for axis in axes]
    grid: dict[tuple[tuple[float, ...], ...], Path] = {}
    for file, place in places.items():
        if (other := grid.setdefault(tuple(place.values()), file)) != file:
            raise ValueError(f"'{other.name}' and '{file.name}' have the same number. Move one of them out.")
    if missing := next((key for key in product(*values) if key not in grid), None):
        where = ", ".join(f"{axis.replace('?', 'number')} {key[0]}" for axis, key in zip(axes, missing, strict=True))
        raise ValueError(f"among the files like '{files[0].name}', there is none for {where}.")
    unchanged, first = {file: watch(file) for file in files}, opener(files[0])
    shape, dtype = first.levels[0].shape, first.levels[0].dtype
    for file in files[1:]:
        frame = opener(file).levels[0]
        if frame.shape != shape:
            raise ValueError(f"'{file.name}' has shape {frame.shape}, but '{files[0].name}' has {shape}.")
        dtype = np.promote_types(dtype, frame.dtype)

    @lru_cache(OPEN_FILES * (len(values[-1]) if axes.endswith("C") else 1))
    def part(place: Shape) -> LazyArray:
        file = grid[tuple(keys[i] for keys, i in zip(values, place, strict=True))]
        unchanged[file]()
        return opener(file).levels[0]

    array = stacked(tuple(map(len, values)), shape, dtype, part)
    return replace(
        first, levels=[array], axes=(axes if "T" in axes + first.axes else axes.replace("?", "T")) + first.axes
    )
