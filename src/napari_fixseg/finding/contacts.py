"""Where two proposals touch: how firmly the flows part them, and joining those that are parted too weakly.

The middle of a long object is hard to see from its ends, so the flows may lead to two places in it.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy import sparse

from ..nets.proposals import Proposals


def contacts(found: Proposals) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 2) labels of those that touch, and how fast the flows lead away from each contact, up to about 2."""
    flows, count = (
        cv2.resize(found.flows, found.labels.shape[::-1], interpolation=cv2.INTER_AREA),
        len(found.scores) + 1,
    )
    pairs, speeds = [], []
    for labels, across in ((found.labels, flows[..., 0]), (found.labels.T, flows[..., 1].T)):
        low, high = np.minimum(labels[:, :-1], labels[:, 1:]), np.maximum(labels[:, :-1], labels[:, 1:])
        touch = (low > 0) & (low != high)
        pairs.append(low[touch].astype(np.int64) * count + high[touch])
        speeds.append(np.diff(across)[touch])
    unique, which, lengths = np.unique(np.concatenate(pairs), return_inverse=True, return_counts=True)
    return np.column_stack(np.divmod(unique, count)), np.bincount(which, np.concatenate(speeds), len(unique)) / lengths


def joined(found: Proposals, least: float) -> Proposals:
    """With those as one that are parted by less than `least`."""
    pairs, firmness = contacts(found)
    if not len(weak := pairs[firmness < least]):
        return found
    graph = sparse.coo_array((np.ones(len(weak)), weak.T), (len(found.scores) + 1,) * 2)
    numbers = sparse.csgraph.connected_components(graph, directed=False)[1]  # in order, so the background keeps its 0
    shares = sparse.coo_array((np.bincount(found.labels.ravel())[1:], (numbers[1:] - 1, range(len(found.scores)))))
    areas = shares.sum(1)
    scores, looks = shares @ found.scores / areas, shares @ found.looks / areas[:, None]
    return found._replace(labels=numbers[found.labels], scores=scores, looks=looks)
