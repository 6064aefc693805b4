"""Pictures with known answers."""

import numpy as np
from scipy import ndimage


def disc(shape, centre, radius):
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(rows - centre[0], cols - centre[1]) < radius


def noisy(picture, noise=0.05, seed=0):
    blurred = ndimage.gaussian_filter(np.asarray(picture, np.float32), 0.8, axes=(-2, -1))
    return blurred + np.random.default_rng(seed).normal(0, noise, blurred.shape).astype(np.float32)


def iou(first, second):
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    return (first & second).sum() / (first | second).sum()


def moving(paths, shape=(96, 128), radius=12):
    """A movie and its labels. Each path gives one disc's centre on every frame, or None where it is absent."""
    truth = np.zeros((len(paths[0]), *shape), np.int32)
    for label, path in enumerate(paths, 1):
        for frame, centre in enumerate(path):
            if centre is not None:
                truth[frame][disc(shape, centre, radius)] = label
    return noisy(truth > 0), truth


def only(truth, *frames):
    labels = np.zeros_like(truth)
    labels[list(frames)] = truth[list(frames)]
    return labels


class Watched:
    """A lazy array that records the indices that are read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, index):
        self.reads.append(index)
        return self.array[index]
