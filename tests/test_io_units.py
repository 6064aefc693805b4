"""Steps as people type them."""

import pytest

from napari_fixseg.io.units import read_step


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("10 min", (10, "min")),
        (" 10Mins. ", (10, "min")),
        ("1,5 hours", (1.5, "h")),
        ("250ms", (250, "ms")),
        ("2e-1", (0.2, "s")),
        (".5", (0.5, "s")),
        ("0 min", None),
        ("", None),
    ],
)
def test_a_typed_interval_keeps_its_unit(text, step):
    assert read_step(text, "T", "s") == step


@pytest.mark.parametrize("unit", ["um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "microns"])
def test_a_typed_length_has_one_spelling(unit):
    assert read_step(f"0,325 {unit}", "X", "nm") == (0.325, "µm")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("10 µm", "unit of time"), ("1,500 ms", "1.5 or 1500"), ("1 h 30", "one number"), ("1:30", "one"), ("-2", "one")],
)
def test_a_doubtful_step_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_step(text, "T", "s")
