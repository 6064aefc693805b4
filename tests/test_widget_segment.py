"""The Segment widget, with its real buttons and worker."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

from napari_fixseg.document.segmenting import SegmentJob
from napari_fixseg.widgets.segment import SegmentWidget


@pytest.fixture
def widget(viewer, dock, discs):
    viewer.add_image(discs.image(), name="cells")
    return dock("Segment", live=False)


def result(viewer):
    return viewer.layers["cells labels"].data


def test_mouse_and_keys(viewer, dock, discs, qtbot, settle):
    widget = dock("Segment", live=False)
    assert not widget.segment_button.isEnabled()
    image = viewer.add_image(discs.image(), name="cells", scale=(0.5, 0.5), translate=(10, 20))
    viewer.window.show()
    settle(widget)
    canvas = viewer.window._qt_viewer.canvas
    qtbot.waitExposed(canvas.native)
    qtbot.wait(100)
    viewer.reset_view()

    def click(at):
        offset = np.subtract(image.data_to_world(at), viewer.scene.camera.center[1:]) * viewer.scene.camera.zoom
        y, x = offset + (canvas.native.height() / 2, canvas.native.width() / 2)
        qtbot.mouseClick(canvas.native, Qt.MouseButton.LeftButton, pos=QPoint(round(x), round(y)))

    click(discs.centres[0])
    for key, at in (("t", discs.centres[0] + 4), ("b", (50, 10)), ("n", discs.centres[2])):
        qtbot.keyClick(canvas.native, key)
        click(at)
    qtbot.keyClick(canvas.native, Qt.Key.Key_Return)
    assert settle(widget) == "Outlined 2 objects."
    points, labels = viewer.layers["fixations"], viewer.layers["cells labels"]
    assert discs.ids(labels.data) == [1, 0, 2]
    assert points.features["object"].tolist() == [1, 1, 0, 2]
    np.testing.assert_allclose(points.face_color[[0, 1, 3]], [labels.get_color(i) for i in (1, 1, 2)], atol=0.01)
    assert [str(symbol) for symbol in points.symbol] == ["disc", "disc", "x", "disc"]
    assert viewer.layers.selection.active is viewer.layers[-1] is points
    assert points.mode == "add"
    assert viewer.layers["edges"].data[24, 33:40].max() > 0.5

    control = Qt.KeyboardModifier.ControlModifier
    qtbot.keyClick(canvas.native, Qt.Key.Key_Z, control)
    assert not labels.data.any()
    qtbot.keyClick(canvas.native, Qt.Key.Key_Z, control | Qt.KeyboardModifier.ShiftModifier)
    assert discs.ids(labels.data) == [1, 0, 2]

    qtbot.keyClick(widget.segment_button, "b")  # the focus is in the dock after a click there
    assert [radio.isChecked() for radio in widget.kinds.values()] == [False, False, True, False]


def test_live_updates_only_the_object_whose_point_changed(viewer, widget, discs, settle):
    widget.live.click()
    points = widget.points
    for at in discs.centres[:2]:  # the second comes while the first is being cut
        points.add(at)
    settle(widget)
    first = result(viewer) == 1
    assert discs.ids(result(viewer)) == [1, 2, 0]
    widget.edges.value = "step"
    points.data = discs.centres[[0, 2]]
    assert settle(widget) == "Outlined 1 object."
    assert discs.ids(result(viewer)) == [1, 0, 2]
    points.remove([1])
    assert settle(widget) == "Done."
    np.testing.assert_array_equal(result(viewer), first)
    assert not viewer.layers["edges"].data[78:86, 50].any()
    viewer.layers["cells labels"].undo()
    assert discs.ids(result(viewer)) == [1, 0, 2]
    points.data = []
    settle(widget)
    assert not result(viewer)[first].any()


def test_background_and_this_object_points(viewer, dock, discs, press):
    discs.centres = np.array([[48.0, 48], [48, 70]])
    viewer.add_image(discs.picture(discs.mask(0) | discs.mask(1)), name="cells")
    widget = dock("Segment", live=False)
    _, same, background, _ = widget.kinds.values()
    widget.points.add(discs.centres[0])
    same.click()
    widget.points.add(discs.centres[1])
    press(widget, widget.segment_button)
    assert (result(viewer)[discs.mask(0) | discs.mask(1)] == 1).mean() > 0.8
    widget.points.remove([1])
    background.click()
    widget.points.add(discs.centres[1])
    press(widget, widget.segment_button)
    assert discs.ids(result(viewer)) == [1, 0]


def test_own_edges_and_cutting_again(viewer, dock, press, settle):
    viewer.add_image(np.full((96, 96), 7, np.uint8), name="cells")
    widget = dock("Segment", live=False)
    distance = np.hypot(*(np.indices((96, 96)) - 48))
    widget.points.add([48, 48])
    ring = viewer.add_image(np.exp(-((distance - 30) ** 2) / 2))
    settle(widget)
    widget.edges.value = ring
    press(widget, widget.segment_button)
    assert result(viewer).sum() == pytest.approx(np.pi * 30**2, rel=0.15)
    walls = viewer.add_labels(4 * (abs(distance - 20) < 1).astype(np.uint8))
    settle(widget)
    widget.edges.value = walls
    press(widget, widget.segment_button)
    assert result(viewer).sum() == pytest.approx(np.pi * 20**2, rel=0.15)
    walls.data_setitem(np.nonzero(walls.data), 0)
    walls.data_setitem(np.nonzero(abs(distance - 14) < 1), 9)
    press(widget, widget.segment_button)
    assert result(viewer).sum() == pytest.approx(np.pi * 14**2, rel=0.2)


def test_messages_leave_the_labels_untouched(viewer, widget, discs, press):
    assert "no point yet" in press(widget, widget.segment_button)
    widget.points.add(discs.centres[0])
    press(widget, widget.segment_button)
    before = result(viewer).copy()
    widget.points.add([discs.centres[1], [-20, 30]])
    assert "row -20, column 30 is outside" in press(widget, widget.segment_button)
    np.testing.assert_array_equal(result(viewer), before)
    widget.points.remove([2])
    viewer.layers["cells labels"].scale = (2, 2)
    assert "does not lie on" in press(widget, widget.segment_button)
    np.testing.assert_array_equal(result(viewer), before)


def test_axes_and_views(viewer, dock, discs, press, settle):
    viewer.add_image(discs.movie(3), name="cells")
    widget = dock("Segment", live=False)
    assert widget.chooser.summary.text() == "Time: axis 0 (3). No channels."
    widget.points.add([1, *discs.centres[0]])
    for name, value in (("ndisplay", 3), ("order", (2, 0, 1))):
        setattr(viewer.dims, name, value)
        assert "3D or rolled" in press(widget, widget.segment_button)
        viewer.dims.ndisplay = 2
    viewer.dims.order = (0, 2, 1)
    press(widget, widget.segment_button)
    assert discs.ids(result(viewer)[1], 1) == [1, 0, 0]

    viewer.dims.order = (0, 1, 2)
    dock("Time-lapse").axes.channels.value = 0
    assert widget.chooser.summary.text() == "No frames. Channels: axis 0 (3)."
    widget.points.add(discs.centres[1])
    assert press(widget, widget.segment_button) == "Outlined 1 object."
    assert discs.ids(widget.labels.value.data, 1) == [0, 1, 0]
    assert viewer.layers["edges"].data.shape == discs.shape


def test_what_the_user_does_during_a_run(viewer, widget, discs, press, midway):
    def during(action):
        return midway(widget, widget.segment_button, SegmentJob, action)

    widget.points.add(discs.centres[0])
    assert "Cancelled" in during(widget.runner.cancel_button.click)
    assert "cells labels" not in viewer.layers
    press(widget, widget.segment_button)
    labels = viewer.layers["cells labels"]

    def edit():
        labels.name, labels.brush_size = "mine", 3
        labels.paint((28, 86), 9)
        labels.paint((24, 28), 0)

    widget.points.data = discs.centres[:2] + 1
    during(edit)
    assert discs.ids(labels.data) == [1, 2, 0]
    assert (labels.data[28, 86], labels.data[24, 28]) == (9, 0)

    before, image = labels.data.copy(), viewer.layers["cells"]
    widget.points.add(discs.centres[2])
    assert "nothing was written" in during(lambda: setattr(image, "data", discs.image(1)))
    assert "nothing was written" in during(lambda: viewer.layers.remove(labels))
    np.testing.assert_array_equal(labels.data, before)
    during(lambda: viewer.layers.remove(image))
    assert not viewer.layers
    assert not widget.segment_button.isEnabled()


def test_deleted_layers_come_back_and_the_next_image_starts_clean(viewer, widget, discs, press, settle):
    for name in ("fixations", "edges"):
        viewer.layers.remove(name)
    assert "no point yet" in press(widget, widget.segment_button)
    viewer.layers.remove("cells")
    settle(widget)
    viewer.add_image(discs.image(), name="next")
    settle(widget)
    assert [layer.name for layer in viewer.layers] == ["next", "edges", "fixations"]


@pytest.mark.parametrize("widget_first", [True, False])
def test_save_reopen_rerun(viewer, dock, discs, press, settle, tmp_path, widget_first):
    viewer.add_image(discs.image(), name="cells", scale=(2, 2))
    widget = dock("Segment", live=False)
    widget.points.add(discs.centres[[2, 0]])
    list(widget.kinds.values())[2].click()
    widget.points.add([50, 10])
    widget.edges.value, widget.settings["passes"].value, widget.settings["texture"].value = "step", 2, 0
    press(widget, widget.segment_button)
    before = result(viewer).copy()
    paths = [
        viewer.layers[name].save(str(tmp_path / file))[0]
        for name, file in (("cells", "cells.tif"), ("fixations", "p.csv"))
    ]
    viewer.window.remove_dock_widget(widget)
    viewer.layers.clear()

    viewer.open(paths[0], scale=(2, 2))
    if widget_first:
        dock("Segment")
    viewer.open(paths[1])
    widget = dock("Segment")
    press(widget, widget.segment_button)
    assert (widget.edges.value, widget.settings["passes"].value, widget.settings["texture"].value) == ("step", 2, 0)
    np.testing.assert_array_equal(result(viewer), before)
    widget.points.add(discs.centres[1])
    press(widget, widget.segment_button)
    assert discs.ids(result(viewer)) == [2, 3, 1]
    assert len(viewer.layers) == 5


def test_two_copies_and_closing_them(viewer, widget, discs, qtbot, press, settle):
    second = SegmentWidget(viewer)
    viewer.window.add_dock_widget(second, name="second")
    points, canvas = widget.points, viewer.window._qt_viewer.canvas.native
    widget.live.click()
    assert second.live.isChecked()
    points.add(discs.centres[0])
    settle(widget)
    second.live.click()
    points.add(discs.centres[1])
    press(second, second.segment_button)
    assert discs.ids(result(viewer)) == [1, 2, 0]
    assert len(viewer.layers) == 5
    qtbot.keyClick(canvas, "t")
    assert [list(one.kinds.values())[1].isChecked() for one in (widget, second)] == [True, True]

    viewer.window.remove_dock_widget(second)
    qtbot.keyClick(canvas, "n")
    points.add(discs.centres[2])
    qtbot.keyClick(canvas, Qt.Key.Key_Return)
    settle(widget)
    assert discs.ids(result(viewer)) == [1, 2, 3]

    widget.live.click()
    viewer.window.remove_dock_widget(widget)
    points.remove([2])
    qtbot.keyClick(canvas, Qt.Key.Key_Return)
    settle(widget)
    assert discs.ids(result(viewer)) == [1, 2, 3]
    viewer.layers.clear()
    viewer.add_image(discs.image())
    settle(widget)
    assert len(viewer.layers) == 1


def test_a_point_for_other_labels_takes_no_id_that_they_have(viewer, widget, discs, settle):
    widget.live.click()
    widget.points.add(discs.centres[0])
    own = viewer.add_labels(discs.mask(2).astype(np.uint8))
    settle(widget)
    widget.labels.value = own
    widget.points.add(discs.centres[1])
    settle(widget)
    assert (discs.ids(own.data), discs.ids(result(viewer))) == ([0, 3, 1], [1, 0, 0])
    assert widget.points.features["object"].tolist() == [2, 3]
