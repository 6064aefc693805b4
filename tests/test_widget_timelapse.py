"""The Time-lapse widget."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fixseg.document.stacks import PropagateJob, RefineJob


@pytest.fixture
def widget(viewer, dock, discs):
    viewer.add_image(discs.movie(), name="cells")
    viewer.add_labels(discs.keyframe(), name="mine")
    return dock("Time-lapse")


def filled(labels):
    return np.flatnonzero(labels.data.any((1, 2))).tolist()


def shown(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def test_from_points_to_tracks(viewer, dock, discs, press):
    timelapse, segment = dock("Time-lapse"), dock("Segment", live=False)
    assert not timelapse.propagate_button.isEnabled()
    viewer.add_image(discs.movie(), name="cells")
    viewer.add_labels(np.zeros((6, *discs.shape), np.uint8), name="walls")
    press(segment, next(iter(segment.kinds.values())))
    segment.points.add([[2, *at] for at in discs.centres])
    press(segment, segment.segment_button)
    assert "Objects: 3. Divisions: 0." in press(timelapse, timelapse.propagate_button)
    labels = viewer.layers["cells labels"]
    assert [discs.ids(labels.data[frame], frame) for frame in range(6)] == [[1, 2, 3]] * 6
    assert len(viewer.layers["lineage"].data) == 18
    assert viewer.layers.selection.active is segment.points
    assert segment.points.mode == "add"
    assert press(segment, segment.segment_button).startswith("Nothing to do")
    labels.undo()
    assert filled(labels) == [2]


def test_frame_range_and_selected_object(viewer, widget, discs, press):
    labels = viewer.layers["mine"]
    widget.first.setValue(4)
    widget.last.setValue(3)
    assert "comes after" in press(widget, widget.propagate_button)
    widget.first.setValue(0)
    widget.which.value, labels.selected_label = True, 8
    assert "no keyframe" in press(widget, widget.propagate_button)
    labels.selected_label = 2
    press(widget, widget.propagate_button)
    assert filled(labels) == [0, 1, 2, 3]
    assert discs.ids(labels.data[3], 3) == [0, 2, 0]


def test_frames_appear_and_cancel_keeps_them(viewer, widget, discs, press, midway):
    labels = viewer.layers["mine"]

    viewer.dims.set_current_step(0, 1)

    def look_and_cancel():
        assert filled(viewer.layers["preview"]) == [0, 1, 2]
        assert not widget.refine_button.isEnabled()
        widget.runner.cancel_button.click()

    assert "finished frames are kept" in midway(widget, widget.propagate_button, PropagateJob, look_and_cancel, 2)
    assert filled(labels) == [0, 1, 2]
    assert shown(viewer) == ["cells", "mine", "lineage"]
    press(widget, widget.propagate_button)
    assert discs.ids(labels.data[5], 5) == [1, 2, 3]


def test_what_the_user_does_during_a_run(viewer, widget, press, midway):
    labels = viewer.layers["mine"]

    def edit():
        labels.name = "renamed"
        labels.paint((4, 24, 28), 9)

    midway(widget, widget.propagate_button, PropagateJob, edit)
    assert labels.data[4, 24, 28] == 9
    labels.undo()
    assert filled(labels) == [0, 4]
    said = midway(widget, widget.refine_button, RefineJob, lambda: viewer.layers.remove(labels))
    assert "nothing was written" in said
    assert shown(viewer) == ["cells"]


def test_closing_the_dock_cancels(viewer, widget, midway):
    midway(widget, widget.propagate_button, PropagateJob, lambda: viewer.window.remove_dock_widget(widget))
    assert filled(viewer.layers["mine"]) == [0, 1]
    assert "preview" not in shown(viewer)


def test_next_doubtful_goes_to_a_lost_object(viewer, dock, discs, press):
    movie = np.stack([discs.picture(discs.mask(0, t) | (discs.mask(2, t) & (t < 3)), t) for t in range(6)])
    given = discs.keyframe()
    viewer.add_image(movie, scale=(10, 2, 2))
    labels = viewer.add_labels(given * (given != 2), scale=(10, 2, 2))
    widget = dock("Time-lapse")
    assert press(widget, widget.doubt_button) == "Nothing is doubtful."
    press(widget, widget.propagate_button)
    assert not (labels.data[3] == 3).any()
    viewer.dims.set_point(0, 0)
    assert "object 3 is lost on frame 3." in press(widget, widget.doubt_button)
    assert (viewer.dims.point[0], labels.selected_label) == (30, 3)
    np.testing.assert_allclose(viewer.scene.camera.center[1:], (140, 104), atol=4)


def test_refine_keeps_the_guide(viewer, dock, discs, press):
    guide = np.stack([ndimage.shift(discs.labels(frame), (3, 2), order=0) for frame in range(2)])
    viewer.add_image(discs.movie(2))
    labels = viewer.add_labels(guide.copy(), name="rough")
    widget = dock("Time-lapse")
    assert press(widget, widget.refine_button).startswith("Refined into 'rough refined'.")
    np.testing.assert_array_equal(labels.data, guide)
    errors = [np.count_nonzero(layer.data[1] != discs.labels(1)) for layer in (labels, viewer.layers["rough refined"])]
    assert errors[1] < 0.7 * errors[0]


def test_along_z_in_a_3d_view(viewer, dock, discs, press):
    z, rows, cols = np.ogrid[:11, :64, :64]
    ball = (4 * (z - 5)) ** 2 + (rows - 32) ** 2 + (cols - 32) ** 2 < 14**2
    viewer.add_image(discs.picture(ball), scale=(4, 1, 1))
    labels = viewer.add_labels((ball & (z == 5)).astype(np.uint8), scale=(4, 1, 1))
    widget = dock("Time-lapse")
    widget.axes.frames.value = (0, True)
    viewer.dims.ndisplay = 3
    press(widget, widget.propagate_button)
    assert (ball & (labels.data == 1)).sum() / (ball | (labels.data > 0)).sum() > 0.7
    assert not labels.data[[0, 10]].any()
    assert "lineage" not in viewer.layers
