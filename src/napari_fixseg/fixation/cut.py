"""Cutting one object: on its edge map, again with the mixtures, and last in a band at full resolution."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ..features.colour import colour
from ..features.masks import CroppedMask, cells_of, depth, parts_at
from ..features.texture import texture
from ..features.window import within
from ..settings import CutSettings
from .band import finish
from .energy import Grid
from .graph import BACKGROUND, FREE, min_cut
from .mixtures import evidence
from .sources import LAST_SIDE, Field, Fixed, first_cut

NOMINAL_SIZE = 160  # λ weighs edges against cues as if every window had this many pixels a side
SURE = 3.0  # cells whose logit is past this stay as the network has them
# Beside the network's logits, the mixtures and the outline's length count for this much.
CUE_SHARE, LENGTH_SHARE = 0.06, 0.25


def cut(field: Field, settings: CutSettings, source: Fixed | None) -> tuple[CroppedMask, Field]:
    """The object, and the field that it was cut on."""
    if field.logits is not None:
        field = replace(field, logits=_obeying(field.grid, field.logits))
    state = _state(field)
    mask = first_cut(field, settings, state)
    if field.logits is None and mask[cells_of(field.grid.outside, mask.shape)].any():
        state = _state(field, disowned := _disowned(field, mask))
        mask = parts_at(mask & ~disowned, field.grid.inside)
    gain = None
    for _ in range(int(settings.passes)):
        cues = _cues(field, settings, mask)
        if not cues and field.logits is None:
            break
        before, (mask, gain) = mask, _second_cut(field, settings, state, mask, cues)
        if field.logits is None and mask[cells_of(field.grid.outside, mask.shape)].any():
            mask = parts_at(mask & ~_disowned(field, mask), field.grid.inside)
        window = field.grid.window
        if source and window.side < LAST_SIDE and (mask[[1, -2]].any() or mask[:, [1, -2]].any()):
            field = source.field(Grid.over(field.grid.prompt, window.doubled()))
            mask = window.regrid(mask.astype(np.float32), field.grid.window, field.grid.size, fill=0) > 0.5
            state = _state(field)
        elif np.count_nonzero(mask != before) <= 0.002 * np.count_nonzero(mask):
            break
    grid = field.grid
    if grid.size < grid.window.side:
        grid, mask = finish(grid, mask, None if field.logits is None else gain, source, settings)
    box = grid.window.clipped(grid.prompt.image.shape)
    assert box is not None
    return CroppedMask.tight(box, mask[within(box, grid.window.box)]), field


def _state(field: Field, disowned: np.ndarray | None = None) -> np.ndarray:
    state = np.zeros(field.edges.shape, np.int8)
    if field.logits is not None:
        state += np.sign(field.logits).astype(np.int8) * (np.abs(field.logits) > SURE)
        state[cells_of(field.grid.outside, state.shape)] = BACKGROUND
    if disowned is not None:
        state[disowned] = BACKGROUND
    return field.grid.tie(state)


def _cues(field: Field, settings: CutSettings, mask: np.ndarray) -> list[tuple[float, np.ndarray]]:
    colours, cues = colour(field.grid.patch), []
    if settings.colour:
        cues.append((settings.colour, colours))
    if settings.texture:
        cues.append((settings.texture, texture(colours[0] if len(colours) == 3 else colours.mean(0))))
    if field.flow is not None and (field.trusted_flow or _moves_apart(field.flow, mask)):
        flow = field.flow - field.flow.mean((1, 2), keepdims=True)
        cues.append((settings.motion, flow / (flow.std() + 0.5)))
    return cues


def _moves_apart(flow: np.ndarray, mask: np.ndarray) -> bool:
    """Whether the flow tells a mask from the rest, by more than it varies within either."""
    if not mask.any():
        return False
    inside, outside = flow[:, mask], flow[:, ~mask]
    apart, *spreads = np.linalg.norm([inside.mean(1) - outside.mean(1), inside.std(1), outside.std(1)], axis=1)
    return bool(apart > 2 * sum(spreads))


def _second_cut(
    field: Field, settings: CutSettings, state: np.ndarray, mask: np.ndarray, cues: list[tuple[float, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    grid = field.grid
    # Beside the network the mixtures have a small say, and EM would add a third to the time of a click.
    gain = evidence(cues, mask, ~mask & grid.patch.valid, state == FREE, em=field.logits is None)
    weight, cost = settings.smoothness * (grid.size / NOMINAL_SIZE) ** 2, grid.cost(field.edges, settings)
    if field.logits is not None:
        gain, weight = field.logits + CUE_SHARE * gain, LENGTH_SHARE * weight
    return parts_at(min_cut(state, lambda p, q: weight * cost(p, q), gain), grid.inside), gain


def _disowned(field: Field, mask: np.ndarray) -> np.ndarray:
    """The region round each background point, up to the edges that part it from the fixations.

    Tying only the point would not do: the cut would go round it.
    """
    from skimage.segmentation import watershed  # here, since it is slow to import and most cuts do without

    markers = np.zeros(mask.shape, np.int32)
    markers[cells_of(field.grid.outside, mask.shape)] = 2
    markers[cells_of(field.grid.inside, mask.shape)] = 1
    inner = depth(mask)
    relief = field.edges - 0.2 * inner / inner.max()  # without an edge between them, they part at a neck
    return np.asarray(watershed(relief, markers, mask=mask, compactness=1e-3) == 2)


def _obeying(grid: Grid, logits: np.ndarray) -> np.ndarray:
    """The logits, changed about each point that the network has put on the wrong side."""
    for way, points, opposed in ((1, grid.inside, grid.outside), (-1, grid.outside, grid.inside)):
        rows, cols = cells_of(points, logits.shape)
        wrong = way * logits[rows, cols] <= 0
        if not wrong.any():
            continue
        # Far enough to join the right side, so that no island or pinhole is left.
        gap = cv2.distanceTransform((way * logits <= 0).view(np.uint8), cv2.DIST_L2, 5)
        cells = np.indices(logits.shape, np.float32).transpose(1, 2, 0)
        for point in zip(rows[wrong], cols[wrong], strict=True):
            away = np.linalg.norm(cells - point, axis=2)
            reach = min(gap[point], grid.size / (12 if way > 0 else 3))
            pull = 1.3 * reach + 1.5 - away
            for other in opposed:
                pull = np.minimum(pull, np.linalg.norm(cells - other, axis=2) - away)
            logits = np.where(pull > 0, way * np.maximum(way * logits, 2 * pull), logits).astype(np.float32)
    return logits
