"""Outline objects with a click, and follow them through movies.

Names load on first use, so that importing the package loads neither torch nor Qt.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .progress import Stop
from .settings import CutSettings

if TYPE_CHECKING:
    from .finding.api import find
    from .fixation.api import edge_map, segment
    from .measuring.api import measure
    from .nets.model import Model
    from .timelapse.api import propagate, refine
    from .timelapse.tracks import Tracks
    from .timelapse.training import train

__all__ = [
    "CutSettings",
    "Model",
    "Stop",
    "Tracks",
    "edge_map",
    "find",
    "measure",
    "propagate",
    "refine",
    "segment",
    "train",
]
_HOMES = {
    "Model": "nets.model",
    "Tracks": "timelapse.tracks",
    "edge_map": "fixation.api",
    "find": "finding.api",
    "measure": "measuring.api",
    "propagate": "timelapse.api",
    "refine": "timelapse.api",
    "segment": "fixation.api",
    "train": "timelapse.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
