"""The same actions in the viewer and at the command line give equal projects, tables and files."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_fixseg import layers
from napari_fixseg.cli import main
from napari_fixseg.document.records_file import pack
from napari_fixseg.document.storage import open_project
from napari_fixseg.io.lineage import open_tracked
from napari_fixseg.io.tables import save_table
from napari_fixseg.samples import nuclei_movie


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    assert main([*shlex.split(line), "--debug"]) == 0


def save(name, data, axes):
    metadata = {"axes": axes, "unit": "um", "finterval": 30, "spacing": 2}
    tifffile.imwrite(name, data, imagej=True, resolution=(2, 2), metadata=metadata)


def contents(path, name=None):
    """All that a project says of the work, without names and looks."""
    document, notes = open_project(path)
    layout = document.layout
    labels = next(one for one in document.segmentations if one.name == name) if name else document.labels
    image = layout.picture.axes, layout.picture.steps, layout.frame_axis, document.link.paths[0], notes
    settings = document.settings, document.edges, document.threshold, document.channels, document.model
    points = document.points.coordinates, document.points.ids
    return {"image": image, "settings": settings, "points": points, "labels": np.asarray(labels.data), **pack(labels)}


def check_same(image, labels, theirs):
    layers.save_project(image, "viewer.fixseg")
    np.testing.assert_equal(contents("viewer.fixseg", labels.name), contents(theirs))
    save_table("viewer.csv", layers.measure(image, labels))
    run(f"measure a.tif --labels {theirs} -o command.csv")
    pd.testing.assert_frame_equal(pd.read_csv("viewer.csv"), pd.read_csv("command.csv"))


@pytest.fixture
def dividing():
    """A nucleus at (40, 40) that divides."""
    return nuclei_movie()[0][4:20:2, 88:168, 88:168]


@pytest.mark.parametrize("axes", ["TYX", "TCYX", "ZYX"])
def test_segmenting_propagating_and_refining(headless, dividing, axes):
    save("a.tif", np.stack([dividing, dividing // 2], 1) if "C" in axes else dividing, axes)
    Path("points.csv").write_text("t,row,col,object\n0,40,40,-1\n0,10,40,0\n")
    image = layers.open_image(headless, "a.tif")
    cells = layers.segment(image, layers.fixations(image, [[0, 40, 40], [0, 10, 40]], [1, 0]), passes=2)
    run("segment a.tif --points points.csv --passes 2 -o cut.fixseg")
    check_same(image, cells, "cut.fixseg")

    layers.propagate(image, cells)
    run("propagate a.tif --labels cut.fixseg -o tracks.fixseg")
    assert axes == "ZYX" or layers.tracks(image, cells).parents == {2: 1, 3: 1}
    check_same(image, cells, "tracks.fixseg")

    run("refine a.tif --labels tracks.fixseg -o refined.fixseg")
    check_same(image, layers.refine(image, cells), "refined.fixseg")


@pytest.mark.parametrize("axes", ["YX", "TYX"])
def test_finding(headless, discs, axes):
    save("a.tif", discs.movie(3) if "T" in axes else discs.image(1), axes)
    Path("points.csv").write_text(f"t,row,col\n{int('T' in axes)},24,25\n")
    image = layers.open_image(headless, "a.tif")
    cells = layers.segment(image, layers.fixations(image, [[1, 24, 25][-len(axes) :]]))
    layers.find(image, cells, threshold=0.3, all_frames="T" in axes)
    assert (layers.measure(image, cells).confidence < 1).sum() == (8 if "T" in axes else 2)
    run("segment a.tif --points points.csv -o cut.fixseg")
    run("find a.tif --labels cut.fixseg --threshold 0.3 -o all.fixseg")
    check_same(image, cells, "all.fixseg")


def test_the_lineage_goes_from_the_command_line_to_the_viewer_and_back(headless, dividing):
    save("a.tif", dividing, "TYX")
    Path("points.csv").write_text("t,row,col\n0,40,40\n")
    run("segment a.tif --points points.csv -o first.tif")
    run("propagate a.tif --labels first.tif -o tracks.tif")
    table = open_tracked("tracks.tif")[1].tables[0,]
    image = layers.open_image(headless, "a.tif")
    cells = layers.open_labels(image, "tracks.tif")
    assert layers.tracks(image, cells).parents == {2: 1, 3: 1}
    pd.testing.assert_frame_equal(layers.tracks(image, cells).table, table)
    layers.export(image, cells, "exported.ome.zarr")
    run("propagate a.tif --labels exported.ome.zarr -o again.tif")
    pd.testing.assert_frame_equal(open_tracked("again.tif")[1].tables[0,], table)
