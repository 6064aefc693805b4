"""Segmenting from layers: plan on the main thread, cut on any, and write on the main thread again."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from ..arrays import MAX_LABEL, as_ids
from ..features.colour import three_channels
from ..features.flow import dense_flow
from ..features.masks import Piece, components, deepest
from ..features.plane import Plane
from ..features.prompt import Prompt
from ..features.window import Window, union
from ..fixation.objects import Cut, Cutter, as_edges, as_points, prompts_for
from ..fixation.sources import Motion
from ..progress import Progress
from ..settings import CutSettings
from .axes import Geometry, Position, full_data
from .edges import show_edges
from .editing import Change, check_labels, highest_id, note_highest, write
from .ledger import History, Ledger, State
from .points import ids_of, locate, pen_of, set_ids
from .state import add, remembered, role_of, unwrapped, viewer_of

REACH = 4096  # the side of the square in which an object that we did not cut is looked for
LEAST_CORRECTION = 2.5  # pixels: a brush stroke this deep also steers the cut, as a point would


@dataclass(eq=False)
class _Task:
    """The work on one plane."""

    cutter: Cutter
    prompts: dict[int, Prompt]
    points: dict[int, int]  # each object's checksum of its points
    cuts: dict[int, Cut] = field(default_factory=dict)


class SegmentJob:
    """Cuts the objects whose points, settings or pixels have changed, and removes those named in `deleted`.

    With `live`, only a change of points counts.
    """

    def __init__(
        self,
        image: Image,
        points: Points,
        labels: Labels | None,
        cutter: Cutter,
        *,
        live: bool = False,
        deleted: Collection[tuple[Position, int]] = (),
    ) -> None:
        if not isinstance(points, Points):
            raise ValueError(f"The points must be a Points layer, not {type(points).__name__}.")
        self.geometry, self.viewer = Geometry(image), viewer_of(image)
        self.points, self.cutter, self.live, self.deleted = points, cutter, live, deleted
        if isinstance(cutter.edges, Layer):
            self._check_edges(cutter.edges, labels)
        self.is_new = labels is None
        if labels is None:
            labels = Labels(self.geometry.zeros(np.int32), name=f"{image.name} labels", **self.geometry.transform())
            note_highest(labels, 0)
        check_labels(self.geometry, labels, writing=True)
        self.labels, self.ledger = labels, remembered(labels, Ledger)
        self.highest = 0 if self.is_new else highest_id(labels)

        positions, places = locate(points, self.geometry, self.viewer)
        ids, members = ids_of(points), defaultdict(list)
        for i, position in enumerate(positions):
            members[position].append(i)
        for position, own in members.items():
            places[own] = as_points(places[own], ids[own] != 0, self.geometry.plane(position))[0]
        self.ids = self._numbered(ids, positions, places)
        self.tasks = {position: self._plan(position, places[own], self.ids[own]) for position, own in members.items()}
        pen_of(points)
        set_ids(points, self.ids, labels)

    def _check_edges(self, edges: Layer, labels: Labels | None) -> None:
        if not isinstance(edges, Image | Labels) or edges == labels or role_of(edges) == "edges":
            raise ValueError(
                f"'{edges.name}' cannot be the edge map: use another Image layer, or walls in a Labels layer."
            )
        self.geometry.check(edges)

    def _plane(self, position: Position) -> Plane:
        return self.geometry.overlay(self.labels.data, position)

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
        plane = self._plane(position)
        return int(plane.data[plane.index(*place.astype(int).tolist())])

    def _found(self, position: Position, label: int, near: np.ndarray) -> tuple[Piece, bool]:
        """An object that we have not cut, and whether it is the user's own or came from propagation."""
        plane = self._plane(position)
        box = Window.centred(near, REACH if label <= self.highest else 1).clipped(plane.shape)
        assert box is not None
        piece = Piece.tight(box, plane.read(*box)[0] == label)
        return piece, (label, piece.checksum) not in self.ledger.computed.get(position, ())

    def _plan(self, position: Position, places: np.ndarray, ids: np.ndarray) -> _Task:
        image, plane, histories = self.geometry.plane(position), self._plane(position), self.ledger.objects[position]
        for place in places[ids == 0]:  # a background point alone corrects a propagated object
            if (label := self._label_at(position, place)) and label not in ids:
                piece, users = self._found(position, label, place)
                if not users:
                    places, ids = np.vstack([places, _far_from(piece, place)]), np.append(ids, label)
        task = _Task(self._cutter(position), {}, {})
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
                if self.live or state.inputs[1] == self._context(task.cutter, image, history.cut.window):
                    continue
            task.prompts[label], task.points[label] = _corrected(prompt, history.now(plane, label)), points
        redone = (*task.prompts, *(label for where, label in self.deleted if where == position))
        task.prompts = {label: replace(p, finished=plane, redone=redone) for label, p in task.prompts.items()}
        return task

    def _cutter(self, position: Position) -> Cutter:
        edges, geometry = self.cutter.edges, self.geometry
        if isinstance(edges, Layer):
            data = full_data(edges)
            edges = geometry.overlay(_Walls(data) if isinstance(edges, Labels) else data, position)
        axis, motion = geometry.axes.frame_axis, None
        if axis is not None and not geometry.axes.along_z and len(stack := geometry.stack(position)) > 1:
            frame = dict(position)[axis]
            motion = _flow_to(stack[frame + 1 if frame + 1 < len(stack) else frame - 1])
        return replace(self.cutter, edges=as_edges(edges, geometry.plane(position)), motion=motion)

    @staticmethod
    def _context(cutter: Cutter, image: Plane, window: Window) -> int:
        """A checksum of all but the points that an object's cut depends on."""
        size, edges = min(window.side, 64), cutter.edges
        source = window.maximum(edges, size).tobytes() if isinstance(edges, Plane) else repr(edges).encode()
        settings = repr((cutter.settings, cutter.model and cutter.model.fingerprint, cutter.motion is None)).encode()
        return zlib.crc32(window.sample(image, size).pixels.tobytes() + source + settings)

    def run(self, progress: Progress | None = None) -> None:
        total, done = sum(len(task.prompts) for task in self.tasks.values()), 0

        def report(count: float, _: float) -> None:
            if progress:
                progress(done + count, total)

        for task in self.tasks.values():
            if task.prompts:
                task.cuts = task.cutter(task.prompts, report)
                done += len(task.cuts)

    @property
    def stale(self) -> bool:
        """Whether a layer has been deleted or reshaped since the job was planned."""
        layers = [self.geometry.image, self.points] + ([] if self.is_new else [self.labels])
        return any(layer not in self.viewer.layers for layer in layers) or self.labels.data.shape != self.geometry.shape

    def finish(self) -> Labels:
        """Write the objects, as one undo step. Brush strokes made meanwhile stay."""
        changes, written = [], []
        for position in {*self.tasks, *(where for where, _ in self.deleted)}:
            plane, histories = self._plane(position), self.ledger.objects[position]
            cuts: dict[int, Cut | None] = {
                label: None for where, label in self.deleted if where == position and label in histories
            }
            cuts |= self.tasks[position].cuts if position in self.tasks else {}
            states = {
                label: histories[label].now(plane, label, *([cut.piece.box] if cut else []))
                for label, cut in cuts.items()
            }
            changes += _changes(plane, states, cuts)
            written += [(position, label, state, cuts[label]) for label, state in states.items()]
        write(self.labels, changes)
        windows: dict[Position, list[Window]] = defaultdict(list)
        for position, label, before, cut in written:
            history, after = self.ledger.objects[position][label], before._replace(piece=before.added, inputs=None)
            if cut:
                task, box = (
                    self.tasks[position],
                    union(cut.piece.box, *([before.added.box] if before.added.area else [])),
                )
                inputs = task.points[label], self._context(task.cutter, task.prompts[label].image, cut.window)
                after = after._replace(
                    piece=Piece.tight(box, self._plane(position).read(*box)[0] == label), inputs=inputs
                )
            windows[position] += [one.window for one in (history.cut, cut) if one]
            history.states += [before, after]
            history.cut = cut or history.cut
        show_edges(self.viewer, self.geometry, self.ledger, windows)
        if self.is_new:
            add(self.viewer, self.labels, self.geometry.image, "labels")
        return self.labels

    @property
    def count(self) -> int:
        return sum(len(task.cuts) for task in self.tasks.values())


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


def _flow_to(other: Plane) -> Motion:
    def motion(grid: Any) -> np.ndarray:
        now, then = (three_channels(patch)[0] for patch in (grid.patch, grid.window.sample(other, grid.size)))
        return np.asarray(
            np.ascontiguousarray(dense_flow(now, then).transpose(2, 0, 1)) * (grid.window.side / grid.size)
        )

    return motion


def _intruded(state: State, prompt: Prompt) -> bool:
    """Whether another object's point, or a background point, is on what we cut."""
    return bool((state.piece.holds(prompt.rivals) & ~state.added.holds(prompt.rivals)).any())


def _far_from(piece: Piece, place: np.ndarray) -> np.ndarray:
    """A point deep in a piece, and well away from `place`."""
    rows, cols = np.ogrid[piece.box]
    away = np.hypot(rows - place[0], cols - place[1])
    return deepest(Piece(piece.box, piece.mask & (away >= np.median(away[piece.mask]))))[1]


def _corrected(prompt: Prompt, state: State) -> Prompt:
    """The prompt with a point in each of the user's brush strokes."""
    points = []
    for own, (box, mask) in ((prompt.inside, state.added), (prompt.outside, state.erased)):
        parts = components(mask)
        largest = np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:4] + 1
        strokes = (deepest(Piece(box, parts == part)) for part in largest)
        points.append(np.vstack([own, *(point for depth, point in strokes if depth >= LEAST_CORRECTION)]))
    return replace(prompt, inside=points[0], outside=points[1])


def _changes(plane: Plane, states: dict[int, State], cuts: dict[int, Cut | None]) -> list[Change]:
    """Take away what we wrote before, then put each cut where no label is in its way."""
    changes = []
    for label, state in states.items():
        box, cut = state.piece.box, cuts[label]
        gone = state.piece.mask & ~state.added.on(box) & ~(cut.piece.on(box) if cut else np.False_)
        changes.append(Change.of(plane, box, gone, np.zeros(gone.shape, np.int32)))
    for label, cut in cuts.items():
        if cut:
            box, mask = cut.piece
            current = plane.read(*box)[0]
            free = current == 0
            for other in states.keys() & set(np.unique(current[mask]).tolist()) - {label}:
                free |= (current == other) & ~states[other].added.on(box)
            changes.append(
                Change.of(plane, box, mask & free & ~states[label].erased.on(box), np.full(mask.shape, label))
            )
    return changes


def segment(
    image: Image,
    points: Points,
    labels: Labels | None = None,
    *,
    ids: Any = None,
    edges: Layer | str | None = None,
    model: Any = None,
    **settings: Any,
) -> Labels:
    """Outline the objects at the points, into `labels` or a new layer, and show their edge map in `edges`.

    Each point's id is kept in its feature "object"; `ids` sets them, with 0 for background. `edges` is a filter's
    name, an Image layer, or a Labels layer of walls. The rest is as in `napari_fixseg.segment`.
    """
    image, points, labels, edges = (unwrapped(layer) for layer in (image, points, labels, edges))
    if model is not None:
        from ..nets.model import as_model

        model = as_model(model)
    cutter = Cutter(CutSettings(**settings), edges, model)
    if ids is not None:
        if np.shape(ids) != (len(points.data),):
            raise ValueError(f"ids must have one value for each of the {len(points.data)} points, not {np.shape(ids)}.")
        set_ids(points, as_ids(ids, "ids"), None)
    job = SegmentJob(image, points, labels, cutter)
    job.run()
    return job.finish()
