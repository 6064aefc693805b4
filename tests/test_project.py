"""The project file, without napari."""

import json
import os
import subprocess
import sys
import unicodedata
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fixseg import CutSettings, Stop
from napari_fixseg.arrays import lazy_zeros, tiles
from napari_fixseg.io.picture import Picture
from napari_fixseg.io.project import WALLS, Overlay, Project, archive
from napari_fixseg.io.project.link import Link, sample_of

VERSION_1 = Path(__file__).with_name("data") / "version1.fixseg"
PIXELS = np.random.default_rng(0).integers(0, 999, (5, 20, 30)).astype(np.uint16)


def picture(data=PIXELS, axes="TYX"):
    return Picture((data,), axes, (2.0,) * len(axes), ("s", "µm", "µm")[-len(axes) :], "cells")


def linked(path):
    path.parent.mkdir(exist_ok=True, parents=True)
    tifffile.imwrite(path, PIXELS)
    return Project(picture(), Link((path,), None, None, sample_of(PIXELS, "TYX")))


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def with_json(**values):
    return lambda text: json.dumps(json.loads(text) | values)


def test_all_parts_come_back(tmp_path):
    labels, table = (PIXELS > 900) * np.int32(70000), pd.DataFrame({"frame": [1], "lost": [True], "confidence": [0.3]})
    overlays = Overlay("a <b>", labels, "labels", {(0,): table}), Overlay("walls", PIXELS % 3, WALLS)
    points, ids, chosen = np.array([[1, 2.5, 3]]), np.array([4]), CutSettings(passes=3)
    Project(picture(), None, 0, points, ids, chosen, None, overlays, b"weights").save(tmp_path / "p.fixseg")
    project = Project.load(tmp_path / "p.fixseg")
    assert np.array_equal(project.open_image().data[:], PIXELS)
    assert (project.image.axes, project.image.units, project.settings) == ("TYX", ("s", "µm", "µm"), chosen)
    assert (project.points.tolist(), project.ids.tolist()) == ([[1, 2.5, 3]], [4])
    assert project.labels.name == "a <b>"
    assert np.array_equal(project.labels.data[:], labels)
    assert project.labels.tables[0,].equals(table)
    assert np.array_equal(project.edges[2].compute(), PIXELS[2] % 3 != 0)
    with project.model_file() as path:
        assert path.read_bytes() == b"weights"
    assert project.versions["numpy"] == np.__version__
    with zarr.storage.ZipStore(tmp_path / "p.fixseg") as store:  # by zarr alone
        assert np.array_equal(zarr.open_array(store, path="overlays/0/data", mode="r")[:], labels)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.sampled_from(["?", "u1", ">u2", "i4", "u8", ">f4"]),
    st.sampled_from([None, {}, {"fill_value": 1}, {"compressors": None}, {"zarr_format": 2}]),
)
def test_any_array_is_packed_exactly(shape, dtype, as_zarr):
    values = data = (np.random.default_rng(0).random(shape) < 0.1).astype(dtype)
    if as_zarr is not None:
        data = zarr.create_array({}, shape=shape, chunks=(3,) * len(shape), dtype=dtype, **as_zarr)
        data[:] = values
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "CHUNK", 2)
        with zipfile.ZipFile(BytesIO(), "w") as file:
            archive.Writer(file, 1, None).tiles("a", data, (len(shape) - 2, len(shape) - 1), (1, *shape))
            stored = archive.Reader(file, len(file.namelist())).tiles("a")
        assert np.array_equal(stored[0], values)
        for zeros in (np.zeros(shape, dtype), tiles.Tiles(shape, dtype)):
            assert np.array_equal(archive.copy_into(zeros, stored), values)


def test_a_sparse_slide_costs_only_its_objects(tmp_path, monkeypatch):
    labels = lazy_zeros((30_000, 30_000), np.int32)
    labels[29_990:, 500:520] = 5
    link = Link((tmp_path / "slide.tif",), None, None, np.zeros(1))
    steps = []
    project = Project(picture(labels, "YX"), link, overlays=(Overlay("cells", labels),))
    project.save(tmp_path / "p.fixseg", progress=lambda *step: steps.append(step))
    assert steps == [(0.5, 1), (1, 1)]
    assert (tmp_path / "p.fixseg").stat().st_size < 10_000
    monkeypatch.setattr(archive, "MOST_IN_MEMORY", 0)
    data = Project.load(tmp_path / "p.fixseg").labels.data
    assert data[29_000:, :1000].sum() == 5 * 200
    assert data.store.root.is_dir()


def test_the_image_is_found_after_moves(tmp_path):
    name = unicodedata.normalize("NFD", "célula.tif")
    project = linked(tmp_path / "old" / "raw" / name)
    (tmp_path / "old" / "work").mkdir()
    project.save(tmp_path / "old" / "work" / "p.fixseg")
    with zipfile.ZipFile(tmp_path / "old" / "work" / "p.fixseg") as file:
        assert json.loads(file.read("project.json"))["link"]["paths"][0] == f"../raw/{name}"

    def found(path):
        return np.array_equal(Project.load(path).open_image().data[:], PIXELS)

    alone = tmp_path / "p.fixseg"
    alone.write_bytes((tmp_path / "old" / "work" / "p.fixseg").read_bytes())
    assert found(alone)
    (tmp_path / "old").rename(tmp_path / "new")
    assert found(tmp_path / "new" / "work" / "p.fixseg")
    with pytest.raises(ValueError, match="image is missing"):
        found(alone)
    (tmp_path / "new" / "raw" / name).rename(tmp_path / unicodedata.normalize("NFC", name))
    assert found(alone)


@pytest.mark.parametrize(("other", "message"), [(PIXELS + 1, "pixels differ"), (PIXELS[:, 1:], r"shape \(5, 19, 30\)")])
def test_another_image_is_not_taken_for_it(tmp_path, other, message):
    linked(tmp_path / "a.tif").save(tmp_path / "p.fixseg")
    os.rename(tmp_path / "a.tif", tmp_path / "b.tif")
    tifffile.imwrite(tmp_path / "a.tif", other)
    project = Project.load(tmp_path / "p.fixseg")
    with pytest.raises(ValueError, match=message):
        project.open_image()
    assert np.array_equal(project.open_image(tmp_path / "b.tif").data[:], PIXELS)


def test_a_cancelled_save_keeps_the_earlier_file(tmp_path):
    def cancel(done, total):
        if done > total / 2:
            raise Stop

    (path := tmp_path / "p.fixseg").write_bytes(b"earlier")
    with pytest.raises(Stop):
        Project(picture()).save(path, progress=cancel)
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"earlier"]


def test_damage_is_refused_or_changes_nothing(tmp_path):
    def contents(path):
        project = Project.load(path)
        arrays = [project.image.data[:], project.points, *(one.data[:] for one in project.overlays)]
        return [one.tobytes() for one in (*arrays, *project.labels.objects.values())], project.labels.tables[
            0,
        ].to_csv()

    whole, expected, path = VERSION_1.read_bytes(), contents(VERSION_1), tmp_path / "p.fixseg"
    errors = []
    for at in range(0, len(whole), 211):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x21]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert contents(path) == expected
            except ValueError as error:
                errors.append(str(error))
    assert len(errors) > len(whole) / 211
    assert set(errors) == {f"Cannot open {path}: it is damaged, or not a project file."}


def test_other_files_are_named_for_what_they_are(tmp_path):
    objects = BytesIO()
    np.save(objects, np.array([{}], object))
    for name, change, message in (
        ("project.json", with_json(version=3, image=None), "version 3, so it needs a newer"),
        ("project.json", with_json(format="other"), "another program's"),
        ("points/ids.npy", lambda _: objects.getvalue(), "damaged"),  # pickles are never loaded
    ):
        with pytest.raises(ValueError, match=message):
            Project.load(rewritten(VERSION_1, tmp_path / "p.fixseg", name, change))
    with pytest.raises(ValueError, match="No such file"):
        Project.load(tmp_path / "none.fixseg")


def test_loading_needs_neither_napari_nor_torch():
    code = "import sys; from napari_fixseg.io.project import Project; Project.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, VERSION_1], capture_output=True, text=True, check=True).stdout
    assert not {"napari", "torch"} & set(modules.split())
