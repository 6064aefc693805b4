"""Labels with their lineage. data/version1 is what a batch of version 0.1.0 made of a dividing nucleus."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_fixseg.files import lineage_path
from napari_fixseg.io.lineage import Lineage, open_tracked, save_tracked
from napari_fixseg.io.picture import Picture
from napari_fixseg.io.writing import save_labels

RELEASED = Path(__file__).parent / "data/version1/cell.tif"


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_a_lineage_of_version_1_opens_whole_and_is_saved_whole(tmp_path, name):
    labels, lineage = open_tracked(RELEASED)
    written = json.loads(lineage_path(RELEASED).read_text())["stacks"][0]["table"]
    save_tracked(tmp_path / name, labels, lineage)
    again, copy = open_tracked(tmp_path / name)
    assert np.array_equal(again.data, labels.data)
    for one in lineage, copy:
        assert (one.along, one.parents, one.tables[0,].to_dict("list")) == ("T", {2: 1, 3: 1}, written)
    save_tracked(tmp_path / name, labels, Lineage())
    assert open_tracked(tmp_path / name)[1] == Lineage()


@pytest.mark.parametrize("change", [lambda data: data[:3], lambda data: data[0], lambda data: np.roll(data, 5, 2)])
def test_a_lineage_is_never_applied_to_other_labels(tmp_path, change):
    labels, _ = open_tracked(RELEASED)
    other = change(np.asarray(labels.data))
    save_labels(tmp_path / "a.tif", Picture((other,), "TYX"[-other.ndim :], (1,) * other.ndim, (None,) * other.ndim))
    shutil.copy(lineage_path(RELEASED), lineage_path(tmp_path / "a.tif"))
    with pytest.raises(ValueError, match="describes other labels"):
        open_tracked(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version": 1', '"version": 9', "newer"), ('"frame"', '"f"', "damaged"), ("}", "", "damaged")],
)
def test_a_bad_lineage_is_named(tmp_path, old, new, cause):
    shutil.copy(RELEASED, tmp_path / "a.tif")
    lineage_path(tmp_path / "a.tif").write_text(lineage_path(RELEASED).read_text().replace(old, new))
    with pytest.raises(ValueError, match=rf"a\.tif\.tracks\.json.*{cause}"):
        open_tracked(tmp_path / "a.tif")
