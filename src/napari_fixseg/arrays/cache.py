"""Keeping the pixels that were used last."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any

import numpy as np

OVERHEAD = 512  # bytes that Python needs for an entry, which count where chunks are tiny
LOCK = threading.RLock()  # not each array's own, since napari duplicates a layer with deepcopy


class Cache:
    """Arrays by key, up to `most` bytes. The newest always stays."""

    def __init__(self, most: int) -> None:
        self.arrays: OrderedDict[Any, np.ndarray] = OrderedDict()
        self._free = most

    def get(self, key: Any) -> np.ndarray | None:
        with LOCK:
            if key in self.arrays:
                self.arrays.move_to_end(key)
            return self.arrays.get(key)

    def put(self, key: Any, array: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        """Keep an array, unless another thread was first. Gives those that had to make room."""
        dropped = []
        with LOCK:
            if key not in self.arrays:
                self.arrays[key] = array
                self._free -= max(array.nbytes, OVERHEAD)
            while self._free < 0 and len(self.arrays) > 1:
                dropped.append(self.arrays.popitem(last=False))
                self._free += max(dropped[-1][1].nbytes, OVERHEAD)
        return dropped
