"""Settings. Each default, range and help text is declared here alone."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

TEACH_SECONDS = 30
FIND_THRESHOLD = 0.5  # the least confidence of a find that is kept


def _setting(default: float, low: float, high: float, label: str, text: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "label": label, "help": text})


@dataclass(frozen=True)
class CutSettings:
    """The keywords that `segment` passes on. The weights of the cues count relative to each other."""

    colour: float = _setting(1.0, 0, 10, "Colour", "Weight of brightness and colour in the second cut; 0 is off.")
    texture: float = _setting(0.5, 0, 10, "Texture", "Weight of texture in the second cut; 0 is off.")
    motion: float = _setting(1.0, 0, 10, "Motion", "Weight of optical flow, in a movie; 0 is off.")
    passes: int = _setting(
        1,
        0,
        50,
        "Passes",
        "Most times to fit the mixtures and cut again; it stops once settled. 0 shows the first cut.",
    )
    smoothness: float = _setting(1000.0, 0, 1e6, "Smoothness", "λ: how much edges count against the cues.")
    edge_gain: float = _setting(5.0, 0, 30, "Edge gain", "η: how much cheaper it is to cut along a strong edge.")
    gap_cost: float = _setting(20.0, 0, 1000, "Gap cost", "k: the cost of cutting where the edge map is exactly zero.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            counted = isinstance(setting.default, int)
            if not isinstance(value, Real) or not low <= value <= high or (counted and value % 1):
                kind = "a whole number" if counted else "a number"
                raise ValueError(f"{setting.name} must be {kind} from {low:g} to {high:g}, not {value!r}.")
