"""Units, as files spell them and as Pint does."""

from __future__ import annotations

import re
from math import isfinite
from typing import Any

Step = tuple[float, str]

PIXELS = ("px", "pixel", "pixels")

# Pint's spelling: the size in µm or seconds, and the other spellings, starting with that of OME-Zarr.
LENGTHS = {
    "pm": (1e-6, "picometer"),
    "Å": (1e-4, "angstrom", "a", "\\u00c5", "\\u212b"),
    "nm": (1e-3, "nanometer", "nanometre"),
    "µm": (1.0, "micrometer", "micrometre", "micron", "um", "\\u00b5m", "\\u03bcm", "\ufffdm"),
    "mm": (1e3, "millimeter", "millimetre"),
    "cm": (1e4, "centimeter", "centimetre"),
    "inch": (25400.0, "inch", "inches", "in"),
    "m": (1e6, "meter", "metre"),
}
TIMES = {
    "ns": (1e-9, "nanosecond"),
    "µs": (1e-6, "microsecond", "us", "usec", "\\u00b5s"),
    "ms": (1e-3, "millisecond", "msec"),
    "s": (1.0, "second", "sec"),
    "min": (60.0, "minute", "m"),
    "h": (3600.0, "hour", "hr"),
    "day": (86400.0, "day", "d"),
}


def _table(axis: str) -> dict[str, Any]:
    return TIMES if axis == "T" else LENGTHS


def known(axis: str, unit: Any) -> str | None:
    """Pint's spelling of a unit that suits this axis."""
    text = str(unit).strip().casefold()
    for spelled in (text, text.removesuffix("s") if len(text) > 3 else text):
        for name, (_, *others) in _table(axis).items():
            if spelled in (name.casefold(), *others):
                return name
    return None


def long_name(axis: str, unit: str) -> str:
    return _table(axis)[unit][1]


def factor(axis: str, unit: str, to: str) -> float:
    return _table(axis)[unit][0] / _table(axis)[to][0]


def calibration(**given: tuple[Any, Any]) -> dict[str, Step]:
    """Those of the axes' (step, unit) that are physical, with all lengths in the unit of X."""
    steps = {}
    for axis, (step, unit) in given.items():
        name = known(axis, unit)
        try:
            if name and isfinite(float(step)) and float(step):
                steps[axis] = abs(float(step)), name
        except (TypeError, ValueError):
            continue
    if "X" in steps:
        steps.setdefault("Y", steps["X"])
        to = steps["X"][1]
        steps |= {axis: (step * factor(axis, unit, to), to) for axis, (step, unit) in steps.items() if axis != "T"}
    return steps


def read_step(text: str, axis: str, unit: str) -> Step | None:
    """A step as someone types it. A bare number is in `unit`, and nothing or 0 means that the step is not known.

    >>> read_step("10 min", "T", "s"), read_step("0,5", "X", "µm")
    ((10.0, 'min'), (0.5, 'µm'))
    """
    match = re.fullmatch(r"(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\.?\s*(\D*?)\.?", text.strip() or "0")
    if not match or not isfinite(step := float(match[1].replace(",", "."))):
        raise ValueError(f"'{text}' is not a step. Type one number and its unit, such as 2.5 {unit}.")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[1]):
        raise ValueError(f"{match[1]} could be a decimal or thousands. Type {step:g} or {step * 1000:g}.")
    if (name := known(axis, match[2] or unit)) is None:
        kind = "time" if axis == "T" else "length"
        raise ValueError(f"'{match[2]}' is not a unit of {kind}. Use one of {', '.join(_table(axis))}.")
    return (step, name) if step else None
