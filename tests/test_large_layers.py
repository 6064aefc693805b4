"""Slides, long movies, volumes and masks from elsewhere, through the layer functions and the widgets."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from qtpy.QtCore import QPoint, Qt

from napari_fixseg import CutSettings, layers
from napari_fixseg.document import layout, segmentation
from napari_fixseg.layers.axes import Axes, axes_of, full_data, layout_of
from napari_fixseg.layers.points import stored_settings
from napari_fixseg.layers.session import view_of
from napari_fixseg.widgets import runner

SIDE, CORNER = 30_000, np.array([20_440, 9200])  # the discs lie across the border of two tiles
BOX = np.s_[20_440:20_536, 9200:9320]


@pytest.fixture
def levels(discs, watched):
    stores = [zarr.full((SIDE >> k, SIDE >> k), 40, chunks=(512, 512), dtype="u1") for k in (0, 2, 4, 6)]
    stores[0][BOX] = discs.image()
    return [watched(stores[0]), *stores[1:]]


def add_slide(viewer, levels):
    return viewer.add_image(levels, name="slide", multiscale=True, contrast_limits=(0, 255))


def test_labels_on_a_slide_are_edited_and_undone(headless, discs, levels):
    image, points = add_slide(headless, levels), headless.add_points(discs.centres[:2] + CORNER)
    labels = layers.segment(image, points)
    data, levels[0].read = full_data(labels), 0
    points.add(discs.centres[2] + CORNER)
    layers.segment(image, points, labels)
    assert levels[0].read <= 1024**2
    assert discs.ids(data[BOX]) == [1, 2, 3]
    assert full_data(headless.layers["edges"])[BOX].max() > 0.5
    cut = data[BOX]

    labels.paint(CORNER + (24, 38), 1)
    labels.fill(CORNER + discs.centres[1], 9)
    labels.paint_polygon(CORNER + [(80, 90), (80, 110), (90, 100)], 12)
    assert (data[BOX][24, 42], data[BOX][28, 80], data[BOX][83, 100]) == (1, 9, 12)
    edited = data[BOX]
    labels.fill((100, 100), 5)  # the whole background
    assert data[100, 100] == 0
    for _ in range(3):
        labels.undo()
    np.testing.assert_array_equal(data[BOX], cut)
    for _ in range(3):
        labels.redo()
    np.testing.assert_array_equal(data[BOX], edited)
    points.data = points.data + 1
    layers.segment(image, points, labels)
    assert data[BOX][24, 42] == 1


@pytest.mark.parametrize(("size", "scale", "preserve"), [(1, 1, False), (10, 1, True), (27, 2.5, False)])
def test_the_brush_on_a_slide_is_naparis(headless, new_labels, monkeypatch, size, scale, preserve):
    monkeypatch.setattr(layout, "MOST_TO_DRAW", 0)
    image = headless.add_image(da.zeros((2, 60, 1100), dtype="u1"), scale=(1, scale, 1), contrast_limits=(0, 1))
    ours = new_labels(image)
    theirs = headless.add_labels(np.zeros(image.data.shape, np.int32), scale=image.scale)
    for layer in (ours, theirs):
        layer.brush_size, layer.preserve_labels = size, preserve
        for at, label in (((1, 3, 510), 2), ((1, 5, 514.4), 1), ((1, 4, 512), 0), ((0, 59, 1099), 7), ((0, -50, 0), 7)):
            layer.paint(at, label)
    assert ours.multiscale
    np.testing.assert_array_equal(full_data(ours)[:], theirs.data)


def test_naparis_writer_saves_a_slides_labels_in_full(viewer, new_labels, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "MOST_TO_DRAW", 0)
    labels = new_labels(viewer.add_image(da.zeros((50, 1100), dtype="u1"), contrast_limits=(0, 1)))
    full_data(labels)[7, 1001] = 3
    saved = tifffile.imread(labels.save(str(tmp_path / "labels.tif"))[0])
    assert (saved.shape, saved[7, 1001]) == ((50, 1100), 3)


def test_a_single_scale_slide_gets_multiscale_layers(headless, discs, levels):
    image = headless.add_image(levels[0], visible=False, contrast_limits=(0, 255))
    labels = layers.segment(image, headless.add_points(discs.centres[:1] + CORNER))
    assert levels[0].read <= 1024**2
    assert max(labels.data[-1].shape + headless.layers["edges"].data[-1].shape) <= 1024
    assert discs.ids(full_data(labels)[BOX]) == [1, 0, 0]


def test_a_slide_in_a_window(viewer, dock, discs, levels, press, qtbot):
    add_slide(viewer, levels)
    widget = dock("Segment", live=False)
    viewer.window.show()
    canvas = viewer.window._qt_viewer.canvas
    qtbot.waitExposed(canvas.native)
    viewer.scene.camera.center, viewer.scene.camera.zoom = CORNER + (48, 60), 2
    widget.points.add(discs.centres + CORNER)
    assert press(widget, widget.segment_button) == "Outlined 3 objects."
    labels = viewer.layers["slide labels"]
    qtbot.waitUntil(lambda: viewer.screenshot(flash=False) is not None and labels.data_level == 0)
    assert labels.get_value(discs.centres[2] + CORNER) == (0, 3)

    def pixel(row, col):
        return QPoint(canvas.native.width() // 2 + 2 * (col - 60), canvas.native.height() // 2 + 2 * (row - 48))

    viewer.layers.selection.active, labels.mode = labels, "pick"
    qtbot.mouseClick(canvas.native, Qt.MouseButton.LeftButton, pos=pixel(28, 80))
    assert labels.selected_label == 2
    labels.mode = "paint"
    qtbot.mousePress(canvas.native, Qt.MouseButton.LeftButton, pos=pixel(60, 90))
    qtbot.mouseMove(canvas.native, pixel(85, 90))
    qtbot.mouseRelease(canvas.native, Qt.MouseButton.LeftButton, pos=pixel(85, 90))
    assert (full_data(labels)[BOX][60:86, 90] == 2).all()
    assert labels.get_value(CORNER + (85, 90)) == (0, 2)
    qtbot.keyClick(canvas.native, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert discs.ids(full_data(labels)[BOX]) == [1, 2, 3]


def test_a_lazy_image_that_was_changed_is_cut_again(headless, discs):
    image, points = headless.add_image(zarr.array(discs.image())), headless.add_points(discs.centres[:1])
    labels = layers.segment(image, points)
    image.data[:] = discs.image(5)
    layers.segment(image, points, labels)
    assert discs.ids(labels.data, 5) == [1, 0, 0]


def read_only(mask):
    mask.flags.writeable = False
    return mask


MASKS = {
    "image": lambda viewer, mask: viewer.add_image(mask),
    "floats": lambda viewer, mask: viewer.add_image(mask.astype(np.float32), scale=(1, 2, 2)),
    "dask": lambda viewer, mask: viewer.add_labels(da.from_array(mask, 50), scale=(1, 2, 2)),
    "read-only": lambda viewer, mask: viewer.add_labels(read_only(mask), scale=(1, 2, 2)),
    "multiscale": lambda viewer, mask: viewer.add_labels([mask, mask[:, ::2, ::2]], scale=(1, 2, 2)),
    "uncalibrated": lambda viewer, mask: viewer.add_labels(mask),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks_from_elsewhere_are_used_and_left_alone(headless, discs, kind):
    given = (discs.keyframe(2) * (discs.keyframe(2) < 3)).astype(np.uint8)
    image, mask = headless.add_image(discs.movie(2), scale=(1, 2, 2)), MASKS[kind](headless, given.copy())
    scale = tuple(mask.scale)
    cut = layers.segment(image, headless.add_points([[0, *discs.centres[2]]], scale=image.scale), mask)
    assert discs.ids(cut.data[0]) == [1, 2, 3]
    carried = layers.propagate(image, mask)
    assert discs.ids(carried.data[1], 1) == [1, 2, 0]
    carried.undo()
    np.testing.assert_array_equal(carried.data, given)
    assert discs.ids(layers.refine(image, mask).data[0]) == [1, 2, 0]
    assert len(layers.tracks(image, mask).table) == 2
    assert all(layer in headless.layers and tuple(layer.scale) == (1, 2, 2) for layer in (cut, carried))
    np.testing.assert_array_equal(full_data(mask), given)
    assert tuple(mask.scale) == scale


def test_a_mask_without_the_images_channel_axis(headless, discs):
    image = headless.add_image(np.stack([discs.movie(2)] * 3, 1), axis_labels=tuple("tcyx"), scale=(5, 1, 2, 2))
    mask = headless.add_image(discs.keyframe(2))
    assert discs.ids(layers.propagate(image, mask).data[1, 0], 1) == [1, 2, 3]
    assert discs.ids(layers.refine(image, mask).data[0, 0]) == [1, 2, 3]


def test_the_widgets_offer_masks_but_never_choose_one(viewer, dock, discs, press, settle):
    viewer.add_image(discs.movie(2), name="cells")
    segment, timelapse = dock("Segment", live=False), dock("Time-lapse")
    mask = viewer.add_image(discs.keyframe(2) * (discs.keyframe(2) < 3.0) * 1.0, name="mask")
    settle(timelapse)
    assert (segment.labels.value, timelapse.labels.value) == (None, None)
    segment.labels.value = mask
    segment.points.add([0, *discs.centres[2]])
    assert press(segment, segment.segment_button) == "Outlined 1 object."
    assert segment.labels.value is timelapse.labels.value is viewer.layers["mask (editable)"]
    assert discs.ids(segment.labels.value.data[0]) == [1, 2, 3]
    assert mask.data.max() == 2


def test_a_long_write_leaves_the_event_loop_running(viewer, dock, discs, qtbot, monkeypatch):
    monkeypatch.setattr(runner, "STRETCH", 0)
    viewer.add_image(discs.movie(4))
    labels = viewer.add_labels(discs.keyframe(4))
    widget = dock("Time-lapse")
    with monkeypatch.context() as patch:  # the write waits while a button is down
        buttons = Qt.MouseButton.NoButton, Qt.MouseButton.LeftButton
        patch.setattr(runner.QApplication, "mouseButtons", lambda: buttons[bool(labels.data[1].any())])
        widget.propagate_button.click()
        qtbot.waitUntil(lambda: bool(labels.data[1].any()), timeout=300_000)
        assert not labels.data[3].any()
        labels.data[3, 24, 27] = 9
    viewer.window.remove_dock_widget(widget)
    qtbot.waitUntil(lambda: not widget.runner.busy, timeout=300_000)
    assert (labels.data[3, 24, 27], labels.data[3, 70, 53]) == (9, 3)
    labels.undo()
    assert np.count_nonzero(labels.data[1:]) == 1


@pytest.mark.parametrize("job", [layers.propagate, layers.refine])
def test_lazy_labels_are_read_once(headless, discs, watched, job):
    source = watched(discs.keyframe(40))
    image = headless.add_image(da.from_array(np.broadcast_to(discs.image(), source.shape), (1, -1, -1)))
    labels = headless.add_labels(source, visible=False)
    source.read = 0
    result = job(image, labels, frames=range(2))
    assert source.read <= source.size * 1.05
    assert discs.ids(result.data[0]) == [1, 2, 3]
    assert len(result.data.written) <= 2


@pytest.mark.parametrize(
    ("names", "shape", "roles", "plane"),
    [
        ("tzyx", (3, 4, 9, 9), (None, 0, False), (2, 3)),
        ("ztyx", (3, 4, 9, 9), (None, 1, False), (2, 3)),
        ("czyx", (9, 4, 9, 9), (0, 1, True), (2, 3)),
        ("TZCYX", (3, 4, 2, 9, 9), (2, 0, False), (3, 4)),
        ("yxz", (9, 9, 3), (None, 2, True), (0, 1)),
    ],
)
def test_names_decide_the_axes(headless, names, shape, roles, plane):
    image = headless.add_image(np.zeros(shape), axis_labels=tuple(names), rgb=False)
    assert axes_of(image) == Axes(*roles)
    assert (layout_of(image).row_axis, layout_of(image).col_axis) == plane


def test_tzyx_a_plane_or_a_volume_at_a_time(viewer, dock, discs, press):
    viewer.add_image(np.stack([discs.movie(3)] * 3, 1), axis_labels=tuple("tzyx"))
    given = np.zeros((3, 3, *discs.shape), np.int32)
    given[0, 2] = discs.labels()
    labels, widget = viewer.add_labels(given), dock("Time-lapse")
    viewer.dims.set_point((0, 1), (0, 2))
    assert widget.chooser.summary.text().endswith("A plane at a time: the one at z = 2.")
    press(widget, widget.propagate_button)
    assert labels.data.any((2, 3)).tolist() == [[False, False, True]] * 3
    labels.undo()
    widget.axes.frames.value = (1, True)
    assert widget.chooser.summary.text().endswith("A volume at a time: the one at t = 0.")
    press(widget, widget.propagate_button)
    assert labels.data.any((2, 3)).tolist() == [[True] * 3, [False] * 3, [False] * 3]


def test_stored_settings_count_unless_others_are_given(headless, discs):
    image, points = headless.add_image(discs.image()), headless.add_points(discs.centres[:1])
    ring = abs(np.hypot(*(np.indices(discs.shape) - 24)) - 20) < 1
    walls = headless.add_labels(ring.astype(np.uint8), name="walls")
    learned = layers.segment(image, points).data
    walled = layers.segment(image, points, edges=walls, passes=0).data
    assert walled.sum() > 2 * learned.sum()
    assert stored_settings(points)[1] == "walls"
    np.testing.assert_array_equal(layers.segment(image, points).data, learned)  # keywords hold for one call
    view_of(image).document.configure(settings=CutSettings(passes=0), edges=view_of(image).edges_from(walls))
    np.testing.assert_array_equal(layers.segment(image, points).data, walled)
    np.testing.assert_array_equal(layers.segment(image, points, edges=None, passes=1).data, learned)
    other = headless.add_image(discs.image())  # on which only the points can say how they were cut
    for stored, message in (('{"edges": "gone"}', "edges 'gone'"), ('{"passes": 99}', "passes")):
        points.features = points.features.assign(settings=stored)
        with pytest.raises(ValueError, match=message):
            layers.segment(other, points)


def test_the_lineage_follows_undo_and_redo(headless, discs):
    image, labels = headless.add_image(discs.movie(4)), headless.add_labels(discs.keyframe(4))
    layers.propagate(image, labels, frames=range(2))
    layers.propagate(image, labels)
    labels.paint((3, 90, 100), 8)
    counts = []
    for action in (labels.undo,) * 3 + (labels.redo,) * 2:
        action()
        counts.append(len(headless.layers["lineage"].data) if "lineage" in headless.layers else 0)
    assert counts == [12, 6, 0, 6, 12]


@pytest.mark.parametrize("store", [np.array, zarr.array])
def test_a_new_id_is_above_what_was_painted_since_the_last_click(headless, discs, monkeypatch, store):
    monkeypatch.setattr(segmentation, "QUICK", 0)
    image, labels = headless.add_image(discs.image()), headless.add_labels(store(np.zeros(discs.shape, np.int32)))
    points = headless.add_points(discs.centres[:1])
    layers.segment(image, points, labels)
    labels.paint((90, 110), 40)
    points.add(discs.centres[1])
    layers.segment(image, points, labels)
    assert discs.ids(labels.data[:]) == [1, 41, 0]


def test_the_widget_sees_ids_from_the_console_and_writes_many_objects_in_steps(viewer, dock, discs, press, monkeypatch):
    monkeypatch.setattr(segmentation, "QUICK", 0)
    monkeypatch.setattr("napari_fixseg.document.segmenting.MOST_IN_ONE_STEP", 1)
    viewer.add_image(discs.image())
    widget = dock("Segment", live=False)
    widget.points.add(discs.centres[:2])
    assert press(widget, widget.segment_button) == "Outlined 2 objects."
    labels = widget.labels.value
    labels.data[90, 110] = 40
    labels.refresh()
    widget.points.add(discs.centres[2])
    assert press(widget, widget.segment_button) == "Outlined 1 object."
    assert discs.ids(labels.data) == [1, 2, 41]
