"""The finder's outlines at the image's own resolution, by one cut in a band along all of them."""

from __future__ import annotations

import cv2
import numpy as np

from ..features.edges import response
from ..features.flow import pixel_grid
from ..features.plane import Plane
from ..features.window import Box, as_patch, corners, overlap, whole
from ..features.zooming import warped
from ..fixation.graph import BACKGROUND, FREE, min_cut
from ..nets.proposals import Proposals
from ..settings import CutSettings
from .kind import Kind

SURE = 1.5  # pixels whose logit is past this stay as the network has them
LENGTH = 0.3  # the cost of one zoomed pixel of outline where there is no edge, in log-odds
STEP = 1.5  # zoomed pixels along the flow, which takes a pixel at a contact well into its own object


def image_box(points: np.ndarray, zoom: float, shape: tuple[int, int]) -> Box | None:
    """The box of the image round some points of the zoomed one, with room for an outline to move."""
    (top, left), (bottom, right) = (
        (np.array([points.min(0) - 4, points.max(0) + 4]) / zoom).round().astype(int).tolist()
    )
    return overlap((slice(top, bottom + 1), slice(left, right + 1)), whole(shape))


class Finisher:
    """For the proposals in the box `tile` of the zoomed image."""

    def __init__(self, image: Plane, kind: Kind, tile: Box, found: Proposals) -> None:
        self.image, self.kind, self.corner, self.logits = image, kind, corners(tile)[0], found.logits
        self.leads = (pixel_grid(found.logits.shape) + STEP * found.flows - 0.5) / 2
        labels = found.labels.astype(np.float32)
        self.labels = np.where(labels > 0, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))

    def __call__(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The proposals' labels in a box of the image, the edge map there, and which pixels are finite."""
        zoom, (pixels, valid) = self.kind.zoom, as_patch(self.image.read(*box))
        matrix = np.c_[np.eye(2) * zoom, ((corners(box)[0] + 0.5) * zoom - 0.5 - self.corner)[::-1]]
        logits = warped(self.logits, matrix, valid.shape)
        owners = cv2.remap(self.labels, warped(self.leads, matrix, valid.shape), None, cv2.INTER_NEAREST)
        possible = (logits > -SURE) & (owners > 0) & valid
        band = possible & (logits < SURE)

        steps = response(self.kind.contrast.brightness(pixels)[None], "step", max(0.8, 0.4 / zoom))
        edges = band * steps / (steps + (steps[band].mean() if band.any() else 0) + 1e-9)
        strength, gain = np.pad(edges, 1).ravel(), CutSettings.edge_gain

        def cost(p: np.ndarray, q: np.ndarray) -> np.ndarray:
            return np.asarray(LENGTH / zoom * np.exp(-gain * (strength[p] + strength[q]) / 2))

        state = np.pad(possible.view(np.int8) * 2 - 1, 1, constant_values=BACKGROUND)
        state[1:-1, 1:-1][band] = FREE
        labels = owners.astype(np.int32) * min_cut(state, cost, np.pad(logits, 1))[1:-1, 1:-1]
        # Where objects touch, the flows part them.
        edges[:-1][(labels[:-1] != labels[1:]) & (np.minimum(labels[:-1], labels[1:]) > 0)] = 1
        edges[:, :-1][(labels[:, :-1] != labels[:, 1:]) & (np.minimum(labels[:, :-1], labels[:, 1:]) > 0)] = 1
        return labels, edges, valid
