"""From points to objects: checking them, grouping them, and cutting them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..arrays import as_ids, check_shape
from ..features.edges import FILTERS
from ..features.masks import CroppedMask, cells_of, depth, share_out
from ..features.plane import Plane, as_plane
from ..features.prompt import Prompt
from ..features.window import Box, Window, corners
from ..progress import Progress
from ..settings import CutSettings
from ..threads import one_blas_thread
from .cut import cut
from .sources import Field, Fixed, Motion, learned

MAX_POINTS, MAX_POINTS_PER_OBJECT = 100_000, 1000
MAX_SPAN = 5000  # pixels between the fixations of one object
BATCH = 16
NEAREST_RIVALS = 48
SHARED_WITHIN = 1.5  # a background point corrects the objects within this many times the nearest one's distance


class Cut(NamedTuple):
    piece: CroppedMask
    window: Window
    edges: np.ndarray  # on the window's grid

    def edges_on(self, box: Box) -> np.ndarray:
        return np.asarray(self.window.paste(self.edges, box, fill=0).clip(0, 1))


def as_points(points: Any, ids: Any, image: Plane) -> tuple[np.ndarray, np.ndarray]:
    """The points as whole pixels, and their ids."""
    try:
        points = np.asarray(points, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"points must be an (N, 2) array of rows and columns: {error}") from error
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise ValueError(f"points must have shape (N, 2), row then column, not {points.shape}.")
    points = points.reshape(-1, 2)
    if len(points) > MAX_POINTS:
        raise ValueError(f"There are {len(points)} points, and the limit for one image is {MAX_POINTS}.")
    ids = np.arange(1, len(points) + 1) if ids is None else as_ids(ids, "ids")
    if ids.shape != (len(points),):
        raise ValueError(f"ids must have one value for each of the {len(points)} points, but has shape {ids.shape}.")
    pixels = np.floor(points + 0.5)
    for row, col in points[~((pixels >= 0) & (pixels < image.shape)).all(1)][:1]:
        height, width = image.shape
        raise ValueError(f"The point at row {row:g}, column {col:g} is outside the image of {height} x {width} pixels.")
    for row, col in set(map(tuple, pixels[ids == 0])) & set(map(tuple, pixels[ids != 0])):
        raise ValueError(f"The pixel at row {row:g}, column {col:g} has both an object point and a background point.")
    return pixels, ids


def as_edges(edges: Any, image: Plane) -> str | Plane | None:
    if isinstance(edges, str) and edges not in FILTERS:
        raise ValueError(f"edges must be None (learned), an array, or one of {FILTERS}, not {edges!r}.")
    if edges is None or isinstance(edges, str):
        return edges
    check_shape("edges", np.shape(edges) if isinstance(edges, list) else getattr(edges, "shape", ()), image.shape)
    return as_plane(edges, name="edges")


def prompts_for(
    image: Plane,
    points: np.ndarray,
    ids: np.ndarray,
    finished: Plane | None = None,
    redone: Sequence[int] = (),
    only: Sequence[int] | None = None,
) -> dict[int, Prompt]:
    """Each object's prompt, or `only` some, in an order that depends on where they are and not on how listed."""
    fixations, owners, background = points[ids != 0], ids[ids != 0], points[ids == 0]
    if not len(fixations):
        return {}
    tree = KDTree(fixations)
    reach = SHARED_WITHIN * tree.query(background)[0]
    corrects: dict[int, list[int]] = {}
    for i, near in enumerate(tree.query_ball_point(background, reach)):
        for label in set(owners[near]):
            corrects.setdefault(label, []).append(i)
    everything, prompts, redone = KDTree(points), {}, tuple(redone)
    order = np.argsort(owners, kind="stable")
    order = order if only is None else order[np.isin(owners[order], only)]
    for own in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
        label, inside = int(owners[own[0]]), fixations[own]
        outside = background[corrects.get(label, [])]
        if len(inside) + len(outside) > MAX_POINTS_PER_OBJECT:
            count = len(inside) + len(outside)
            raise ValueError(f"Object {label} has {count} points, and the limit is {MAX_POINTS_PER_OBJECT}.")
        if (span := np.ptp(inside, axis=0).max()) > MAX_SPAN:
            raise ValueError(f"The points of object {label} are {span:g} pixels apart, and the limit is {MAX_SPAN}.")
        near = np.unique(everything.query(inside, min(len(points), NEAREST_RIVALS + len(inside)))[1])
        known = np.vstack([inside, outside])
        rivals = points[near][(points[near][:, None] != known).any(2).all(1)]
        prompts[label] = Prompt(image, inside, outside, rivals[np.lexsort(rivals.T)], finished, redone)
    return dict(sorted(prompts.items(), key=lambda item: tuple(item[1].inside[0])))


@dataclass(frozen=True, eq=False)
class Cutter:
    """How objects are to be cut."""

    settings: CutSettings
    edges: str | Plane | None = None  # None for the network's
    model: Any = None
    motion: Motion | None = None

    def __call__(
        self, prompts: dict[int, Prompt], progress: Progress | None = None, *, bare: bool = False
    ) -> dict[int, Cut]:
        """The objects, none overlapping another. `progress` may raise, to cancel.

        `bare` leaves out the edge maps, which are many times the size of the masks.
        """
        cuts = []
        with one_blas_thread():
            for field, source in self._fields(list(prompts.values())):
                piece, field = cut(field, self.settings, source)
                edges = np.empty((0, 0), np.float32) if bare else field.edges
                cuts.append(Cut(_permitted(piece, field.grid.prompt), field.grid.window, edges))
                if progress:
                    progress(len(cuts), len(prompts))
        pieces = [one.piece for one in cuts]
        if len(pieces) > 1:
            pieces = share_out(pieces, [_claim(*pair) for pair in zip(pieces, prompts.values(), strict=True)])
        return {label: one._replace(piece=piece) for label, one, piece in zip(prompts, cuts, pieces, strict=True)}

    def _fields(self, prompts: list[Prompt]) -> Iterator[tuple[Field, Fixed | None]]:
        if self.edges is not None:
            for prompt in prompts:
                source = Fixed(self.edges, self.motion, self.settings)
                yield source.search(prompt), source
            return
        from ..nets.device import CPU  # here, so that the other sources never load torch
        from ..nets.model import as_model

        net = as_model(self.model).clicks_on(CPU)
        for start in range(0, len(prompts), BATCH):
            batch = prompts[start : start + BATCH]
            for prompt, estimate in zip(batch, net.estimate(batch), strict=True):
                yield learned(prompt, estimate, self.motion, self.settings), None


def _permitted(piece: CroppedMask, prompt: Prompt) -> CroppedMask:
    """Without the pixels that are not finite or are taken, which a fixation may have been put on."""
    mask = piece.mask
    if prompt.image.data.dtype.kind == "f":
        mask = mask & np.isfinite(prompt.image.read(*piece.box)).all(0)
    if prompt.finished:
        mask = mask & ~prompt.taken(prompt.finished.read(*piece.box)[0])
    return CroppedMask(piece.box, mask)


def _claim(piece: CroppedMask, prompt: Prompt) -> np.ndarray:
    claim = depth(piece.mask)
    claim[cells_of(prompt.inside - corners(piece.box)[0], claim.shape)] = np.inf
    return claim
