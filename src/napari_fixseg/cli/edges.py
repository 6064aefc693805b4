"""Where `segment` takes its edges from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.lazy import LazyArray


@dataclass(frozen=True, eq=False)
class Edges:
    """The network's if they have no name. Otherwise a filter's, or the `data` of a map or of `painted` walls."""

    name: str | None = None
    data: Any = None
    painted: bool = False

    @property
    def strengths(self) -> Any:
        """Of walls, every colour is as good as another."""
        if self.painted:
            return LazyArray(self.data.shape, bool, lambda box: np.asarray(self.data[box]) != 0)
        return self.data
