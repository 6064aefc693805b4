"""Which objects have to be cut, and from what."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from napari.layers import Labels, Layer

from ..arrays import MAX_LABEL
from ..features.masks import CroppedMask, components, deepest
from ..features.nearby import read_once
from ..features.plane import Plane
from ..features.prompt import Prompt
from ..features.window import Window
from ..fixation.objects import Cutter, as_edges, as_points, prompts_for
from ..fixation.sources import motion_at
from ..progress import Progress
from ..settings import CutSettings
from .aiming import far_from
from .axes import Geometry, Position, full_data
from .editing import highest_id
from .ledger import History, Ledger, State
from .state import remembered
from .strokes import follow_strokes
from .tasks import Outcome, Task

REACH = 4096  # the side of the square in which an object that we did not cut is looked for
LEAST_CORRECTION = 2.5  # pixels: a brush stroke this deep also steers the cut, as a point would


class Planner:
    """Picks the objects whose points, settings or pixels have changed. With `live`, only points count."""

    def __init__(
        self,
        geometry: Geometry,
        labels: Labels,
        settings: CutSettings,
        edges: Any,
        model: Any,
        live: bool,
        deleted: Collection[tuple[Position, int]],
    ) -> None:
        self.geometry, self.labels, self.live, self.deleted = geometry, labels, live, deleted
        self.settings, self.edges, self.model = settings, edges, model
        self.ledger, self.highest = remembered(labels, Ledger), highest_id(labels)
        follow_strokes(labels, geometry)
        self._plane = lru_cache(1)(partial(_plane_of, geometry, full_data(labels)))

    def number(self, ids: np.ndarray, positions: list[Position], places: np.ndarray) -> np.ndarray:
        """Check the points and give their final ids. This is quick, and the rest may be done on a worker."""
        members, places = defaultdict(list), places.copy()
        for i, position in enumerate(positions):
            members[position].append(i)
        for position, own in members.items():
            places[own] = as_points(places[own], ids[own] != 0, self.geometry.plane(position))[0]
        ids = self._numbered(ids, positions, places)
        self.points = {position: (places[own], ids[own]) for position, own in members.items()}
        return ids

    def run(self, progress: Progress | None = None) -> dict[Position, Outcome]:
        """Cut a plane at a time. A lazy image is read round old objects only if nothing else has changed."""
        lazy = not isinstance(self.geometry.data, np.ndarray)
        outcomes = self._run(progress, pixels=not lazy)
        if lazy and not self.live and not any(one.cuts for one in outcomes.values()):
            outcomes = self._run(progress, pixels=True)
        return outcomes

    def _run(self, progress: Progress | None, pixels: bool) -> dict[Position, Outcome]:
        outcomes: dict[Position, Outcome] = {}

        def report(done: float, total: float) -> None:
            if progress:
                progress(len(outcomes) + done / total, len(self.points))

        for position, (places, ids) in self.points.items():
            outcomes[position] = self._task(position, places, ids, pixels).run(report)
        return outcomes

    def _numbered(self, ids: np.ndarray, positions: list[Position], places: np.ndarray) -> np.ndarray:
        """Ids for the objects that have none: that of the unclaimed label under the point, or a new one."""
        if (ids >= 0).all():
            return ids
        ids, claimed = ids.copy(), set(zip(positions, ids.tolist(), strict=True))
        highest = max(self.highest, int(ids.max()))
        for i in np.flatnonzero(ids < 0):
            if ids[i] < 0:
                label = self._label_at(positions[i], places[i])
                if not label or (positions[i], label) in claimed:
                    label = highest = highest + 1
                claimed.add((positions[i], label))
                ids[ids == ids[i]] = label
        if highest > MAX_LABEL:
            raise ValueError(f"'{self.labels.name}' has no ids left: the highest that can be used is {MAX_LABEL}.")
        return ids

    def _label_at(self, position: Position, place: np.ndarray) -> int:
        plane = self.geometry.overlay(full_data(self.labels), position)
        return int(plane.data[plane.index(*place.astype(int).tolist())]) if self.highest else 0

    def _found(self, position: Position, label: int, near: np.ndarray) -> tuple[CroppedMask, bool]:
        """An object that we have not cut, and whether it is the user's own or came from propagation."""
        plane = self._plane(position)
        box = Window.centred(near, REACH if label <= self.highest else 1).clipped(plane.shape)
        assert box is not None
        piece = CroppedMask.tight(box, plane.read(*box)[0] == label)
        return piece, (label, piece.checksum) not in self.ledger.computed.get(position, ())

    def _task(self, position: Position, places: np.ndarray, ids: np.ndarray, pixels: bool) -> Task:
        image, plane = read_once(self.geometry.plane(position)), self._plane(position)
        histories = self.ledger.objects[position]
        for place in places[ids == 0]:  # a background point alone corrects a propagated object
            if (label := self._label_at(position, place)) and label not in ids:
                piece, users = self._found(position, label, place)
                if not users:
                    places, ids = np.vstack([places, far_from(piece, place)]), np.append(ids, label)
        task = Task(self._cutter(position), image)
        for label, prompt in prompts_for(image, places, ids).items():
            points = zlib.crc32(prompt.inside.tobytes() + b"|" + prompt.outside.tobytes())
            if label not in histories:
                piece, users = self._found(position, label, prompt.inside[0])
                contradicted = piece.holds(prompt.outside).any()
                if users and piece.holds(prompt.inside).all() and not contradicted:
                    continue  # finished, and as its points say
                histories[label] = History.begin(State.plain(piece, users and not contradicted))
            history = histories[label]
            state = history.states[-1] if self.live else history.now(plane, label)
            if state.inputs and state.inputs[0] == points and not _intruded(state, prompt):
                assert history.cut is not None
                if self.live or task.would_repeat(history.cut, state.inputs[1], pixels):
                    continue
            task.prompts[label], task.points[label] = _corrected(prompt, history.now(plane, label)), points
        redone = (*task.prompts, *(label for where, label in self.deleted if where == position))
        task.prompts = {label: replace(p, finished=plane, redone=redone) for label, p in task.prompts.items()}
        return task

    def _cutter(self, position: Position) -> Cutter:
        edges, geometry = self.edges, self.geometry
        if isinstance(edges, Layer):
            data = full_data(edges)
            edges = _plane_of(geometry, _Walls(data) if isinstance(edges, Labels) else data, position)
        axis, motion = geometry.axes.frame_axis, None
        if axis is not None and not geometry.axes.along_z:
            motion = motion_at(geometry.stack(position), dict(position)[axis])
        return Cutter(self.settings, as_edges(edges, geometry.plane(position)), self.model, motion)


@dataclass(frozen=True)
class _Walls:
    """Painted labels as an edge map: every colour is as good a wall."""

    data: Any
    dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(np.asarray(self.data[index]) != 0)


def _plane_of(geometry: Geometry, data: Any, position: Position) -> Plane:
    return read_once(geometry.overlay(data, position))


def _intruded(state: State, prompt: Prompt) -> bool:
    """Whether another object's point, or a background point, is on what we cut."""
    return bool((state.piece.holds(prompt.rivals) & ~state.added.holds(prompt.rivals)).any())


def _corrected(prompt: Prompt, state: State) -> Prompt:
    """The prompt with a point in each of the user's brush strokes."""
    points = []
    for own, (box, mask) in ((prompt.inside, state.added), (prompt.outside, state.erased)):
        parts = components(mask)
        largest = np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:4] + 1
        strokes = (deepest(CroppedMask(box, parts == part)) for part in largest)
        points.append(np.vstack([own, *(point for depth, point in strokes if depth >= LEAST_CORRECTION)]))
    return replace(prompt, inside=points[0], outside=points[1])
