"""How long jobs report, and how they are ended early."""

from __future__ import annotations

from collections.abc import Callable

Progress = Callable[[float, float], object]  # called with the work done and its total


class Stop(Exception):
    """Raise this from the `progress` of `propagate`, `refine` or `train` to end the run and get what is finished."""
