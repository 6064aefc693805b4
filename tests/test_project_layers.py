"""Saving and reopening the work in a viewer."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel

from napari_fixseg import CutSettings, layers
from napari_fixseg.document import layout
from napari_fixseg.document.segmenting import SegmentJob
from napari_fixseg.document.storage import save
from napari_fixseg.document.teaching import TeachJob
from napari_fixseg.io.project import Project
from napari_fixseg.layers.axes import Axes, axes_of, full_data
from napari_fixseg.layers.points import ids_of
from napari_fixseg.layers.session import session_of, view_of
from napari_fixseg.layers.unpromised import viewer_of
from napari_fixseg.nets.model import SHIPPED, Model
from napari_fixseg.timelapse import api, training

IMAGEJ = {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "TYX", "unit": "um", "finterval": 30}}


@pytest.fixture
def reopened(tmp_path):
    """Saves, and opens in a new viewer."""
    viewers = []

    def reopened(image, **options):
        viewers.append(ViewerModel())
        path = layers.save_project(image, tmp_path / "work", **options)
        return viewers[-1], *layers.open_project(viewers[-1], path)

    return reopened


@pytest.fixture
def clicked(headless, discs, tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", discs.movie(), **IMAGEJ)
    image = layers.open_image(headless, tmp_path / "movie.tif")
    points = layers.fixations(image, [(0, *centre) for centre in discs.centres])
    return image, points, layers.segment(image, points)


def redone(image, points, labels):
    return SegmentJob(view_of(image).document, view_of(image).writable(labels))().count


def test_version_1_opens_whole(headless):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The shipped model has changed")
        image, points, labels = layers.open_project(headless, Path(__file__).with_name("data") / "version1.fixseg")
    assert [layer.name for layer in headless.layers] == [
        "discs",
        "fill",
        "discs labels",
        "notes",
        "lineage",
        "fixations",
    ]
    frames, rows, cols = np.indices((4, 48, 64))
    inside = (np.hypot(rows - 14, cols - 14 - frames) < 9) | (np.hypot(rows - 32, cols - 44 - frames) < 9)
    assert np.array_equal(image.data, 40 + 140 * inside)
    for layer in headless.layers:
        assert layer.data_to_world((1, 2, 2)) == (30, 4, 5)
        assert [f"{unit:~P}" for unit in layer.units] == ["s", "µm", "µm"]
    assert axes_of(image) == Axes(None, 0, False)
    assert points.data.tolist() == [[0, 14, 14], [0, 32, 44], [0, 2, 60], [2, 40, 8]]
    assert ids_of(points).tolist() == [3, 7, 0, -1]
    assert ((document := view_of(image).document).settings.smoothness, document.edges) == (500, "step")
    assert [np.count_nonzero(labels.data == label) for label in (3, 7)] == [1000, 996]
    assert np.array_equal(headless.layers["notes"].data, rows == 47)
    assert headless.layers["notes"].opacity == 0.25
    table = layers.tracks(image, labels).table
    assert table.keyframe.tolist() == [True] * 2 + [False] * 6
    assert table.confidence[2] == pytest.approx(0.895473, abs=1e-6)
    assert headless.layers["lineage"].data.shape == (8, 4)
    assert document.labels.records[0,][3].cut.added.area == 4  # a brush stroke


@pytest.mark.filterwarnings("ignore:The shipped model has changed")
def test_version_1_keeps_its_division_its_channels_and_what_was_refined(headless):
    image, points, labels = layers.open_project(headless, Path(__file__).with_name("data") / "version1-dividing.fixseg")
    refined, result = headless.layers["dividing labels refined"], layers.tracks(image, labels)
    assert (axes_of(image), points.data.tolist()) == (Axes(1, 0), [[0, 0, 36, 36]])
    assert [np.count_nonzero(one.data) for one in (labels, refined)] == [5332, 5369]
    assert (result.parents, headless.layers["lineage"].graph) == ({2: 1, 3: 1}, {2: [1], 3: [1]})
    assert result.table.query("keyframe").label.tolist() == [1, 9]
    with pytest.raises(ValueError, match="nothing to learn"):
        layers.train(image, refined)


def test_a_layer_that_was_saved_with_an_image_is_put_away_with_it(clicked, headless, tmp_path):
    image, _, _ = clicked
    headless.add_labels(np.ones(image.data.shape, np.uint8), name="untouched")
    path, view = layers.save_project(image, tmp_path / "work"), view_of(image)
    view.session.put_away(view)
    assert not headless.layers
    assert [one.name for one in Project.load(save(view.document, path).path).overlays] == ["movie labels", "untouched"]


def test_computed_masks_stay_computed(clicked, reopened, discs, monkeypatch):
    image, _, labels = clicked
    layers.propagate(image, labels)
    labels.paint((4, *discs.centres[0] + (0, 16)), 1)
    before = layers.tracks(image, labels).table
    assert layers.tracks(*reopened(image)[1::2]).table.equals(before)
    assert before.keyframe.sum() == 4

    layers.propagate(image, labels)
    viewer, again, points, cells = reopened(image)
    assert np.array_equal(cells.data, labels.data)
    assert np.array_equal(viewer.layers["lineage"].data, viewer_of(image).layers["lineage"].data)
    assert layers.measure(again, cells).equals(layers.measure(image, labels))

    legs, sweep = [], api.Sweep
    monkeypatch.setattr(api, "Sweep", lambda *arguments: legs.extend(arguments[-1]) or sweep(*arguments))
    layers.propagate(again, cells)
    assert (legs, redone(again, points, cells)) == ([], 0)

    taught = []
    monkeypatch.setattr(training, "train", lambda _, masks, **__: taught.extend(set(mask[:].flat) for mask in masks))
    TeachJob([(view_of(again).document, view_of(again).readable(cells))]).run()
    assert taught == [{0, 1, 2, 3}, {0}, {0}, {0}, {0, 1}, {0}]

    cells.paint((2, *discs.centres[1] + (0, 14)), 2)
    layers.propagate(again, cells)
    assert {leg.label for leg in legs} == {2}


def test_an_undone_run_is_not_in_the_project(clicked, reopened):
    image, _, labels = clicked
    layers.propagate(image, labels)
    labels.undo()
    _, again, _, cells = reopened(image)
    assert layers.tracks(again, cells).table.frame.tolist() == [0, 0, 0]


def test_objects_can_still_be_corrected(clicked, reopened, discs):
    image, _, labels = clicked
    labels.paint((0, 24, 38), 1)
    _, again, points, cells = reopened(image)
    edges = view_of(again).extras.edges()
    edges.visible = True
    assert np.allclose(edges.data[0], viewer_of(image).layers["edges"].data[0], atol=0.003)
    assert edges.data[0].max() > 0.5

    layers.fixations(again, [(0, 24, 15)], [0])
    assert redone(again, points, cells) == 1
    assert (cells.data[0, 24, 15], cells.data[0, 24, 24], cells.data[0, 24, 41]) == (0, 1, 1)
    assert np.array_equal(cells.data[0] == 2, labels.data[0] == 2)
    layers.fixations(again, [(3, *discs.centres[2])])
    redone(again, points, cells)
    assert cells.data[3, 70, 53] == 4


def test_the_model_is_kept(clicked, headless, viewer, tmp_path):
    image, model = clicked[0], Model.load(SHIPPED)
    next(model.clicks.parameters()).data += 1e-6
    layers.save_project(image, tmp_path / "work")
    assert Project.load(tmp_path / "work.fixseg").model is None
    session_of(viewer).use_model(model)
    layers.open_project(viewer, tmp_path / "work.fixseg")
    assert session_of(viewer).model is None

    view_of(image).document.use_model(model)
    layers.save_project(image, tmp_path / "work")
    viewer.open(tmp_path / "work.fixseg", plugin=None)  # as a drop does
    assert session_of(viewer).model.fingerprint == model.fingerprint
    assert viewer.layers.selection.active.mode == "add"


@pytest.mark.parametrize("kind", ["labels", "image"])
def test_supplied_edges_are_kept_under_any_name(headless, discs, reopened, kind):
    image = headless.add_image(discs.image())
    walls = (discs.mask(0) & ~np.roll(discs.mask(0), 1, 0)).astype(np.uint8)
    edges = headless.add_labels(walls) if kind == "labels" else headless.add_image(walls / 2)
    layers.segment(image, layers.fixations(image, discs.centres), edges=edges, passes=2)
    edges.name = "Learned"
    viewer, again, _, _ = reopened(image)
    document = view_of(again).document
    assert type(viewer.layers[document.edges.name]) is type(edges)
    assert np.array_equal(document.edges.data, edges.data)
    assert document.settings.passes == 2


def test_settings_outlast_the_points(headless, discs, reopened):
    image = headless.add_image(discs.image())
    view_of(image).document.configure(settings=CutSettings(passes=4), edges="dark line")
    document = view_of(reopened(image)[1]).document
    assert (document.settings.passes, document.edges) == (4, "dark line")


@pytest.mark.parametrize(
    ("shape", "roles"),
    [
        ((2, 20, 30), {"channel_axis": 0}),
        ((20, 30, 2), {"channel_axis": 2}),
        ((5, 2, 20, 30), {"channel_axis": 1}),
        ((2, 5, 20, 30), {"frame_axis": 1, "along_z": True}),
        ((2, 1, 3, 20, 30), {"frame_axis": 2}),
        ((2, 40, 50, 3), None),
    ],
)
def test_axes_and_transforms_are_kept(headless, reopened, new_labels, shape, roles):
    data, ndim = np.random.default_rng(0).random(shape), len(shape) - (roles is None)
    turned = {} if shape[-1] == 2 else {"rotate": 30}
    image = headless.add_image(data, rgb=roles is None, scale=np.arange(ndim) + 0.3, translate=[7] * ndim, **turned)
    layers.set_axes(image, **roles or {})
    geometry, labels = view_of(image).document.layout, new_labels(image)
    labels.data[...] = np.random.default_rng(1).integers(0, 3, geometry.shape)
    points = layers.fixations(image, [[0] * len(geometry.leading) + [4.5, 9]], [2])
    _, again, new_points, cells = reopened(image)
    assert (axes_of(again), again.rgb) == (axes_of(image), image.rgb)
    for old, new in ((image, again), (labels, cells), (points, new_points)):
        assert np.array_equal(old.data, new.data)
        assert np.allclose(old.data_to_world([3] * old.ndim), new.data_to_world([3] * new.ndim))


def test_a_slide_reopens_editable(headless, reopened, new_labels, monkeypatch):
    monkeypatch.setattr(layout, "MOST_TO_DRAW", 10**6)
    base = np.zeros((2100, 1500), np.uint8)
    image = headless.add_image([base, base[::2, ::2]])
    new_labels(image).paint((2000, 1400), 9)
    _, again, _, cells = reopened(image)
    assert len(again.data) == 2
    assert (full_data(cells)[2000, 1400], cells.data[1][1000, 700]) == (9, 9)
    cells.paint((10, 10), 3)
    assert full_data(cells)[10, 10] == 3


def test_ids_too_large_for_32_bits_are_kept(headless, discs, reopened):
    image, ids = headless.add_image(discs.image()), discs.labels().astype(np.uint64) << 40
    headless.add_labels(ids)
    assert np.array_equal(reopened(image)[3].data, ids)


@pytest.mark.usefixtures("viewer")  # which loads napari's own reader
def test_pixels_are_saved_only_if_no_file_has_them(headless, discs, tmp_path, reopened):
    def is_linked(image, **options):
        assert np.array_equal(reopened(image, **options)[1].data, image.data)
        return Project.load(tmp_path / "work.fixseg").link is not None

    tifffile.imwrite(path := tmp_path / "movie.tif", discs.movie()[:, None], photometric="minisblack")
    (image,) = headless.open(path)
    assert is_linked(image)
    assert not is_linked(image, embed=True)
    image.data[1, 0, 5, 5] += 1  # not among the samples
    assert not is_linked(image)
    lazy = layers.open_image(headless, path)
    assert is_linked(lazy)
    lazy.data = np.asarray(lazy.data)[:, ::-1]
    assert not is_linked(lazy)


def test_labels_open_without_their_image(clicked, tmp_path, discs):
    image, _, labels = clicked
    path = layers.save_project(image, tmp_path / "work")
    other = tmp_path / "other"
    other.mkdir()
    tifffile.imwrite(other / "movie.tif", discs.movie()[::-1], **IMAGEJ)
    link = Project.load(path).link
    project = replace(Project.load(path), link=replace(link, paths=(other / "movie.tif",)))
    project.save(path := other / "work.fixseg")
    for message in ("pixels differ", "image is missing"):
        with pytest.warns(UserWarning, match=message):
            missing, _, cells = layers.open_project(ViewerModel(), path)
        assert missing is None
        assert np.array_equal(cells.data, labels.data)
        assert cells.scale.tolist() == [30, 0.5, 0.5]
        (other / "movie.tif").unlink(missing_ok=True)
    assert redone(*layers.open_project(viewer := ViewerModel(), path, image=tmp_path / "movie.tif")) == 0
    assert viewer.layers[0].name == "movie"


def test_what_is_left_out_is_named_and_never_lost(clicked, headless, tmp_path):
    image, _, labels = clicked
    headless.add_labels(np.ones((3, 3), int), name="small")
    with pytest.warns(UserWarning, match="Not in the project: 'small' has shape"):
        path = layers.save_project(image, tmp_path / "movie.tif")
    assert path.name == "movie.tif.fixseg"
    labels.translate = 0, 9, 9
    headless.layers.remove("small")
    assert np.array_equal(Project.load(layers.save_project(image, path)).labels.data, labels.data)
    headless.layers.remove(labels)
    with pytest.raises(ValueError, match="holds the labels 'movie labels'"):
        layers.save_project(image, path)
    assert Project.load(path).labels.name == "movie labels"


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"viewer": ViewerModel()}
    page = (Path(__file__).parents[1] / "docs/projects.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["cells"].data[0, 128, 128] == 1
