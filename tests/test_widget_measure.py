"""Measuring from layers, and the Measure widget as a user drives it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

import napari_fixseg as fs
from napari_fixseg import layers
from napari_fixseg.layers.measuring import MeasureJob, measure
from napari_fixseg.widgets.measure import ExportJob
from napari_fixseg.widgets.plot import BRIGHTNESS, CONTRAST, legible

CALIBRATED = {"scale": (10, 0.5, 0.5), "units": ("s", "um", "um")}


@pytest.fixture
def truth(discs):
    return np.stack([discs.labels(frame) for frame in range(4)])


@pytest.fixture
def widget(viewer, dock, discs, truth):
    viewer.add_image(discs.movie(4), **CALIBRATED)
    viewer.add_labels(truth.copy(), name="cells", **CALIBRATED)
    return dock("Measure")


def boxes(shape):
    """The label 5 in a box of 4 x 6 pixels on every plane."""
    labels = np.zeros(shape, np.uint8)
    labels[..., 8:12, 10:16] = 5
    return labels


def add(viewer, labels, **place):
    return viewer.add_image(labels * 2, **place), viewer.add_labels(labels, **place)


def cells(widget, name):
    model = widget.table.rows
    return [model.data(model.index(row, model.headings.index(name))) for row in range(model.rowCount())]


def test_the_layers_scale_and_units_calibrate_the_table(headless, truth):
    table = measure(*add(headless, truth, **CALIBRATED, translate=(0, 30, 7), rotate=30))
    expected = fs.measure(truth, truth * 2, spacing=0.5, unit="µm", interval=10, time_unit="s")
    pd.testing.assert_frame_equal(table, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("place", "volume", "unit"),
    [
        ({"scale": (1, 2, 0.5, 0.5)}, 36, "a.u."),
        ({"scale": (1, 2000, 0.5, 0.5), "units": ("s", "nm", "um", "um")}, 36, "µm"),
        ({"scale": (1, 1, 0.5, 0.5), "units": ("s", "pixel", "um", "um")}, 72, "px"),
        ({"affine": np.array([[2, 0, 0, 0], [3, 1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])}, 144, "a.u."),  # deskewed
    ],
)
@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_four_axes_are_volumes_through_time(headless, place, volume, unit):
    table = measure(*add(headless, boxes((2, 3, 20, 20)), axis_labels=tuple("tzyx"), **place))
    assert (table.volume.tolist(), table.unit[0]) == (pytest.approx([volume] * 2), unit)


def test_depth_is_what_the_axes_say(headless):
    image, labels = add(headless, boxes((5, 20, 20)))
    assert measure(image, labels).area.tolist() == [24] * 5
    layers.set_axes(image, along_z=True)
    assert measure(image, labels).volume.tolist() == [120]
    assert measure(*add(headless, boxes((5, 1, 20, 20)), axis_labels=tuple("tzyx"))).area.tolist() == [24] * 5


def test_labels_show_that_a_short_axis_is_not_channels(headless):
    assert measure(*add(headless, boxes((3, 9, 20, 20)))).volume.tolist() == [216] * 3
    with pytest.raises(ValueError, match="without its channels"):
        measure(*add(headless, boxes((3, 9, 20, 20)), axis_labels=tuple("czyx")))


def test_the_camera_zooms_only_to_an_object_too_small_to_see(headless):
    job = MeasureJob(*add(headless, boxes((20, 20)), scale=(2, 2)))
    job.run()
    for before, after in ((3, 3), (0.01, 40 / job.table.equivalent_diameter[0])):
        headless.scene.camera.zoom = before
        job.visit(0)
        assert headless.scene.camera.zoom == pytest.approx(after)


def test_a_position_axis_stays_where_it_is_shown(headless):
    data = boxes((6, 5, 20, 20))
    data[3] //= 5
    image, labels = add(headless, data)
    layers.set_axes(image, frame_axis=1)
    headless.dims.set_point(0, 3)
    assert measure(image, labels)[["label", "area"]].to_numpy().tolist() == [[1, 24]] * 5


@pytest.mark.parametrize(("axis", "bare"), [(0, True), (1, False), (1, True), ("rgb", True)])
def test_channels_wherever_they_are(headless, axis, bare):
    data = boxes((5, 20, 20))
    image = headless.add_image(np.stack([data, data * 2, data * 3], -1 if axis == "rgb" else axis), rgb=axis == "rgb")
    if axis != "rgb":
        layers.set_axes(image, channel_axis=axis)
    labels = headless.add_labels(data if bare else data[:, None])
    job = MeasureJob(image, labels)
    job.run()
    assert job.table.filter(like="mean").to_numpy().tolist() == [[5, 10, 15]] * 5
    if axis != "rgb":
        headless.dims.set_point(axis, 2)
        job.visit(3)
        assert (headless.dims.point[axis], headless.dims.point[1 - axis]) == (2, 3)
    assert fs.measure(layers.tracks(image, labels)).area.tolist() == [24] * 5
    image.metadata["channel_names"] = ("dna", "gfp", "rfp")
    assert measure(image, labels).intensity_mean_gfp[0] == 10


def test_multiscale_layers_and_masks_opened_as_images(headless):
    data = boxes((32, 32))
    image = headless.add_image([data, data[::2, ::2]], multiscale=True)
    assert measure(image, headless.add_image(data.astype(np.float32))).intensity_sum.tolist() == [120]
    with pytest.raises(ValueError, match="does not lie on"):
        measure(image, headless.add_labels(data, scale=(2, 2)))


def test_confidence_is_that_of_propagate_until_a_mask_is_edited(headless, discs):
    image, labels = headless.add_image(discs.movie(3)), headless.add_labels(discs.keyframe(3))
    layers.propagate(image, labels)
    before = measure(image, labels).confidence
    assert before.tolist() == layers.tracks(image, labels).table.confidence.tolist()
    assert before[6] < 1
    labels.data[2, 24, 24] = 0
    assert measure(image, labels).confidence.tolist() == [*before[:6], 1, *before[7:]]


def test_going_to_an_object_among_layers_of_other_units(headless):
    headless.add_points(ndim=3, units=("ms", "nm", "nm"))
    job = MeasureJob(*add(headless, boxes((5, 20, 20)), **CALIBRATED))
    job.run()
    job.visit(3)
    assert headless.dims.point[0] == pytest.approx(30_000)
    assert headless.scene.camera.center[1:] == pytest.approx((4750, 6250))


def test_measure_sort_and_go_to_a_row(viewer, widget, truth, press, qtbot):
    assert press(widget, widget.measure_button) == "Objects: 3. Frames: 4. Areas in µm²."
    assert cells(widget, "area (µm²)") == [f"{(truth[0] == 1).sum() / 4:.4g}"] * 12
    speed = widget.table.rows.headings.index("speed (µm/s)")
    for order in (Qt.SortOrder.AscendingOrder, Qt.SortOrder.DescendingOrder):
        widget.table.sortByColumn(speed, order)
        assert cells(widget, "speed (µm/s)") == ["0.05"] * 9 + [""] * 3
    widget.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    press(widget, widget.measure_button)
    assert cells(widget, "label") == list("333322221111")

    place = widget.table.visualRect(widget.table.rows.index(3, 0)).center()
    qtbot.mouseClick(widget.table.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert (viewer.dims.point[0], viewer.layers["cells"].selected_label) == (30, 3)
    assert viewer.scene.camera.center[1:] == pytest.approx((35, 26.5))
    qtbot.keyClick(widget.table, Qt.Key.Key_Down)
    assert (viewer.dims.point[0], viewer.layers["cells"].selected_label) == (0, 2)


def test_the_plot_has_a_line_for_each_object_in_its_colour(viewer, widget, discs, press):
    labels = viewer.layers["cells"]
    colours = [labels.get_color(label)[:3] for label in (1, 2, 3)]
    labels.show_selected_label = True
    press(widget, widget.measure_button)
    widget.column.value = "centroid_x"
    for theme in ("light", "dark"):
        viewer.theme = theme
        ground = np.array(widget.plot.backgroundBrush().color().getRgbF()[:3])
        assert (ground.mean() > 0.5) == (theme == "light")
        lines = {round(item.yData[0], 6): item for item in widget.plot.listDataItems()}
        assert len(lines) == 3
        for (_, column), colour in zip(discs.centres, legible(np.array(colours), ground), strict=True):
            line = lines[column / 2]
            np.testing.assert_allclose(line.getData(), [[0, 10, 20, 30], (column + np.arange(4)) / 2])
            np.testing.assert_allclose(line.opts["pen"].color().getRgbF()[:3], colour, atol=0.04)
            assert abs((colour - ground) @ BRIGHTNESS) > CONTRAST - 1e-6


def test_export_never_writes_old_figures(viewer, widget, press, settle, tmp_path, monkeypatch):
    def choose(dialog):
        dialog.selectFile(str(tmp_path / "cells"))
        return True

    monkeypatch.setattr(QFileDialog, "exec", choose)
    monkeypatch.setattr(QMessageBox, "exec", lambda box: box.StandardButton.Yes)
    labels = viewer.layers["cells"]
    press(widget, widget.measure_button)
    assert widget.outdated.isHidden()
    labels.fill((0, 24, 24), 8)
    settle(widget)
    assert not widget.outdated.isHidden()
    assert press(widget, widget.export_button).startswith("Saved cells.csv. Objects: 4.")
    assert widget.outdated.isHidden()
    labels.undo()
    press(widget, widget.export_button)
    saved = pd.read_csv(tmp_path / "cells.csv")
    assert (saved.label.tolist(), saved.unit[0], saved.time_unit[0]) == ([1, 2, 3] * 4, "um", "s")
    assert cells(widget, "label") == list("123" * 4)


def test_an_export_that_is_disturbed_says_so(viewer, widget, midway, settle, tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text("earlier")
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: dialog.selectFile(str(path)) or True)
    monkeypatch.setattr(QMessageBox, "exec", lambda box: box.StandardButton.Yes)
    assert midway(widget, widget.export_button, ExportJob, widget.runner.cancel).startswith("Cancelled")
    assert path.read_text() == "earlier"
    said = midway(widget, widget.export_button, ExportJob, lambda: viewer.layers["cells"].fill((0, 24, 24), 8))
    assert "lacks the changes" in said
    assert not widget.outdated.isHidden()
    widget.export(path / "b.csv")
    assert "a.csv" in settle(widget)
    assert "Saved" not in settle(widget)


def test_the_table_goes_with_its_layers(viewer, widget, press, midway, settle):
    press(widget, widget.measure_button)
    viewer.layers[0].units = ("s", "nm", "nm")
    settle(widget)
    assert not widget.outdated.isHidden()
    midway(widget, widget.measure_button, MeasureJob, lambda: viewer.layers.remove("cells"))
    settle(widget)
    assert (widget.table.rows.rowCount(), widget.measure_button.isEnabled()) == (0, False)
    viewer.add_labels(np.zeros((4, 96, 120), int), **CALIBRATED)
    assert press(widget, widget.measure_button) == "There are no objects."


def test_volumes_are_announced_and_split_channels_all_count(viewer, dock, press):
    data = boxes((2, 5, 20, 20))
    place = {"scale": (1, 2, 1, 1), "units": ("s", "um", "um", "um"), "axis_labels": tuple("tzyx")}
    viewer.add_image(data * 3, name="<b>gfp", **place)
    viewer.add_image(data[:1], name="another field", **place)
    add(viewer, data, **place)
    widget = dock("Measure")
    assert press(widget, widget.measure_button) == "Objects: 1. Frames: 2. Volumes in µm³, with axis 1 as z."
    assert cells(widget, "volume (µm³)") == ["240"] * 2
    assert widget.job.table.filter(like="mean").iloc[0].to_dict() == {"intensity_mean": 10, "intensity_mean_<b>gfp": 15}
    widget.column.value = "intensity_mean_<b>gfp"
    assert widget.plot.getAxis("left").label.toPlainText().strip() == "intensity_mean_<b>gfp"


def test_a_mask_that_was_opened_as_an_uncalibrated_image(viewer, widget, truth, press, settle):
    mask = viewer.add_image(truth.astype(np.float32), name="mask")
    settle(widget)
    widget.labels.value = mask
    assert press(widget, widget.measure_button) == "Objects: 3. Frames: 4. Areas in µm²."
    assert (len(widget.plot.listDataItems()), "intensity_mean_mask" in widget.job.table) == (3, False)
    widget.table.chosen.emit(11)
    assert viewer.scene.camera.center[1:] == pytest.approx((35, 26.5))


def test_it_fits_a_small_laptop(viewer, widget, press, qtbot):
    viewer.window.show()
    viewer.window.resize(1366, 700)
    press(widget, widget.measure_button)
    qtbot.wait(200)
    assert viewer.window.geometry()[2:] == (1366, 700)
    assert widget.content.size() == widget.area.viewport().size()
    assert min(widget.table.height(), widget.plot.height()) > 150


def test_the_manuals_examples_run(headless, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/measuring.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"viewer": headless}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert not [name for name in pd.read_csv("nuclei.csv") if f"`{name}`" not in page]
