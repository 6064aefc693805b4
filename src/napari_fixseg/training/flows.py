"""What the finder must answer on a scene: for each pixel of an object, the way along the object to its middle."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..features.masks import depth, girth
from ..nets.finder import GIRTH
from .scenes.scene import IGNORE, Scene

UNIT = 1000  # flows are held as 16-bit integers, so that one warp moves them with the labels


class Target(NamedTuple):
    """A scene in which every object is labelled, ready to be cropped."""

    pixels: np.ndarray  # the image's channels, then 1 on the objects
    truth: np.ndarray  # uint16: the label, then UNIT times 1 + the flow's x and y
    ids: np.ndarray
    girths: np.ndarray
    middles: np.ndarray  # x, y
    obvious: bool  # a user who gave no examples would mean these objects


def target_of(scene: Scene, obvious: bool = True, usual_girth: float = GIRTH) -> Target:
    """`usual_girth` is what the objects would measure, if the scene has none."""
    labels, girths, middles = scene.labels, [], []
    truth = np.dstack([labels, *[np.full_like(labels, UNIT)] * 2])
    for label, box in scene.boxes.items():
        mask = labels[box] == label
        flow, middle = flow_in(mask)
        truth[box][mask, 1:] = (flow[mask] + 1) * UNIT
        girths.append(girth(mask))
        middles.append((middle[1] + box[1].start, middle[0] + box[0].start))
    truth[np.isnan(scene.image).any(2)] = IGNORE
    pixels = np.dstack([np.nan_to_num(scene.image), (labels > 0) & (labels != IGNORE)]).astype(np.float32)
    if not scene.boxes:  # crops must still be taken somewhere, and at some zoom
        return Target(pixels, truth, np.array([-1]), np.array([usual_girth]), np.array([labels.shape[::-1]]) / 2, True)
    return Target(pixels, truth, np.array(list(scene.boxes)), np.array(girths), np.array(middles), obvious)


def flow_in(mask: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Unit (x, y) vectors up the slope of heat that spreads from the middle, as in Cellpose; and that middle.

    They are zero in parts that the heat does not reach.
    """
    depths = depth(mask)
    deep = np.argwhere(depths >= 0.6 * depths.max())
    moments = cv2.moments(mask.view(np.uint8))
    centroid = np.array([moments["m01"], moments["m10"]]) / moments["m00"]
    row, col = deep[((deep - centroid) ** 2).sum(1).argmin()].tolist()
    reach = max(1, round(float(depths.max()) / 6))  # of one step, so that a large object needs no more of them
    inside = cv2.copyMakeBorder(mask.astype(np.float64), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    heat, kernel = np.zeros_like(inside), (2 * reach + 1,) * 2
    box = np.full(kernel[0], 1 / kernel[0])
    for _ in range(min(sum(mask.shape) // reach, 250)):
        heat = heat * inside
        heat[row + 1, col + 1] += 1
        # Not `blur`, whose running sums would drown the faint heat at the far end.
        heat = cv2.sepFilter2D(heat, -1, box, box, borderType=cv2.BORDER_CONSTANT)
    level = np.log(heat + 1e-300)
    slope = np.dstack([level[1:-1, 2:] - level[1:-1, :-2], level[2:, 1:-1] - level[:-2, 1:-1]])
    return slope / (np.linalg.norm(slope, axis=2, keepdims=True) + 1e-9), (row, col)
