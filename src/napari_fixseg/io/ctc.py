"""Lineage in the layout of the Cell Tracking Challenge."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import ids_in, relabelled
from ..arrays.tiles import filled_tiles
from ..features.plane import as_array
from ..files import check_target, entries, replacing
from ..progress import Progress
from .picture import Picture
from .writing import Tile, planes_of, write_tiles

MOST_TRACKS = 65535
TRACKS, RENUMBERED = "res_track.txt", "renumbered.csv"


@dataclass
class _Track:
    """An object's frames without a gap or a division."""

    label: int
    begin: int
    end: int
    number: int = 0


def save_ctc(folder: str | Path, labels: Any, parents: Mapping[int, int], *, progress: Progress | None = None) -> None:
    """Write maskNNN.tif for each frame of `labels`, which are TYX or TZYX, and res_track.txt.

    `parents` maps daughters to mothers, as `Tracks.parents` does. The format has ids of 16 bits, no gaps, and no
    mother that outlasts a division. So an object goes on under a new id after either, with its earlier self as the
    parent, and an id over 65535 gives way to a free one. renumbered.csv then lists those ids.
    """
    if isinstance(labels, Picture):
        if labels.axes == "ZTYX":
            raise ValueError("For the Cell Tracking Challenge, time must be the first axis, and these are ZTYX.")
        labels = labels.data
    data = as_array(labels, "labels")
    if len(data.shape) not in (3, 4):
        raise ValueError(f"The Cell Tracking Challenge layout is for movies, TYX or TZYX, not shape {data.shape}.")

    def half(first: int) -> Progress | None:
        return progress and (lambda done, total: progress(first * total + done, 2 * total))

    with replacing(Path(folder), _is_saved) as draft:
        tracks = _tracks(data, parents, half(0))
        numbers: list[dict[int, int]] = [{} for _ in range(data.shape[0])]
        lines, moved = [], []
        for track, parent in _linked(tracks, parents):
            lines.append(f"{track.number} {track.begin} {track.end} {parent}\n")
            if track.number != track.label:
                moved.append(f"{track.number},{track.label}\n")
                for frame in range(track.begin, track.end + 1):
                    numbers[frame][track.label] = track.number
        draft.mkdir()
        planes, digits = planes_of(data, half(1)), max(3, len(str(len(numbers) - 1)))
        for frame, changes in enumerate(numbers):
            volume = (_renumbered(plane, changes) for _, plane in islice(planes, prod(data.shape[1:-2])))
            write_tiles(draft / f"mask{frame:0{digits}}.tif", volume, data.shape[1:], np.uint16, metadata=None)
        (draft / TRACKS).write_text("".join(lines), encoding="ascii", newline="\n")
        if moved:
            (draft / RENUMBERED).write_text("".join(["track,label\n", *moved]), encoding="ascii")


def check_ctc_path(folder: str | Path) -> None:
    """That `save_ctc` would accept this path."""
    check_target(Path(folder), _is_saved)


def _is_saved(folder: Path) -> bool:
    others = {one.name for one in entries(folder) if not (re.fullmatch(r"mask\d+\.tif", one.name) and one.is_file())}
    return others - {RENUMBERED} == {TRACKS}


def _tracks(data: Any, parents: Mapping[int, int], progress: Progress | None) -> dict[int, list[_Track]]:
    """Each label's tracks, in order of time."""
    present: list[set[int]] = [set() for _ in range(data.shape[0])]
    for box, tile in filled_tiles(data, progress=progress):
        present[box[0].start] |= ids_in(tile)
    tracks: dict[int, list[_Track]] = defaultdict(list)
    for frame, labels in enumerate(present):
        dividing = {parents.get(label) for label in labels if label not in tracks}
        for label in labels:
            own = tracks[label]
            if own and own[-1].end == frame - 1 and label not in dividing:
                own[-1].end = frame
            else:
                own.append(_Track(label, frame, frame))
    if (count := sum(map(len, tracks.values()))) > MOST_TRACKS:
        raise ValueError(f"These labels make {count} tracks, and the Cell Tracking Challenge allows {MOST_TRACKS}.")
    highest = max((label for label in tracks if label <= MOST_TRACKS), default=0)
    free = (n for n in (*range(highest + 1, MOST_TRACKS + 1), *range(1, highest)) if n not in tracks)
    for label in sorted(tracks):
        for track in tracks[label]:
            track.number = label if track is tracks[label][0] and label <= MOST_TRACKS else next(free)
    return dict(tracks)


def _linked(tracks: dict[int, list[_Track]], parents: Mapping[int, int]) -> Iterator[tuple[_Track, int]]:
    """Each track and its parent's number. A mother that is not seen before her daughter is left out."""
    for label, own in sorted(tracks.items()):
        mother = tracks.get(parents.get(label, 0), [])
        before = bisect_left(mother, own[0].begin, key=lambda track: track.end)
        yield own[0], mother[before - 1].number if before else 0
        yield from ((track, earlier.number) for earlier, track in pairwise(own))


def _renumbered(plane: Iterator[Tile], changes: dict[int, int]) -> Iterator[Tile]:
    for top, left, tile in plane:
        yield top, left, relabelled(tile, lambda label: changes.get(label, label)) if changes else tile
