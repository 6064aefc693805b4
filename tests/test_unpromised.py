"""What we use of napari though it does not promise it. If one of these fails on a new napari, look there first.

The brush on a slide is in test_large_layers.py. Keys, clicks and a change of units are in test_jobs.py.
"""

import gc

import dask.array as da
import numpy as np
import pytest
from napari.layers import Labels, Points
from OpenGL import GL
from qtpy.QtWidgets import QListView, QPushButton, QWidget
from vispy.app.base import BaseCanvasBackend

from napari_fixseg.arrays.tiles import Tiles
from napari_fixseg.layers import unpromised
from napari_fixseg.layers.session import view_of


def test_a_layer_knows_its_viewer_through_a_proxy_and_from_its_arrival(headless):
    from napari.utils._proxies import PublicOnlyProxy

    points, arrivals = Points(), []
    unpromised.on_arrival(points, arrivals.append)
    with pytest.raises(ValueError, match="not in a viewer"):
        unpromised.viewer_of(points)
    headless.add_layer(points).refresh()
    assert [one is headless for one in arrivals] == [True]
    assert unpromised.unwrapped(PublicOnlyProxy(headless)) is headless


@pytest.mark.parametrize(
    "tool",
    [
        lambda labels: labels.paint((1, 4, 4), 7),
        lambda labels: labels.fill((1, 0, 0), 7),  # a full box
        lambda labels: labels.paint_polygon([(1, 0, 0), (1, 0, 8), (1, 8, 0)], 7),
        lambda labels: labels.data_setitem((np.array([0, 1]), np.array([2, 3]), np.array([4, 5])), [7, 8]),
    ],
)
def test_a_paint_event_says_what_each_pixel_was_and_becomes(tool):
    labels, dabs = Labels(np.full((2, 12, 12), 3)), []
    labels.events.paint.connect(lambda event: dabs.extend(unpromised.dabs_of(event)))
    tool(labels)
    ((pixels, old, new),) = dabs
    assert np.array_equal(pixels, np.nonzero(labels.data != 3))
    assert (old.tolist(), new.tolist()) == ([3] * len(old), labels.data[pixels].tolist())


@pytest.mark.parametrize("store", [np.zeros, Tiles])
@pytest.mark.parametrize("contour", [0, 1])
def test_a_part_is_drawn_as_the_whole_would_be(headless, store, contour, monkeypatch):
    labels = headless.add_labels(store((3, 40, 50), np.int32))
    labels.contour = contour
    labels.data[:, 10:20, 5:30] = 4
    with monkeypatch.context() as patch:
        patch.setattr(Labels, "refresh", lambda *_, **__: pytest.fail("the whole was drawn"))
        unpromised.redraw(labels, [np.s_[frame : frame + 1, 10:20, 5:30] for frame in range(3)])
    part = labels._slice.image.view.copy()
    labels.refresh()
    assert part.any()
    assert np.array_equal(part, labels._slice.image.view)


def test_our_layers_come_and_go_and_leave_the_selection_as_it_was(viewer, dock, discs):
    image, widget = viewer.add_image(discs.image()), dock("Segment")
    view_of(image).add(labels := Labels(discs.labels()))
    (shown,) = (one for one in widget.window().findChildren(QListView) if type(one).__name__ == "QtLayerList")
    assert [index.data() for index in shown.selectedIndexes()] == ["fixations"]
    assert shown.currentIndex().data() == viewer.layers.selection.active.name == "fixations"
    widget.session.remove([labels])
    assert (viewer.layers.selection.active.name, gc.get_freeze_count()) == ("fixations", 0)


def test_a_removed_layer_leaves_no_vertex_attribute_on(viewer, dock, discs, qtbot):
    """With one on, Mesa ends the process when the next Points layer is added."""
    viewer.add_image(discs.image())
    widget = dock("Segment")
    viewer.window.show()
    canvas = next(one for one in widget.window().findChildren(QWidget) if isinstance(one, BaseCanvasBackend))

    def switched_on():
        canvas.makeCurrent()
        return sum(GL.glGetVertexAttribiv(i, GL.GL_VERTEX_ATTRIB_ARRAY_ENABLED)[0] for i in range(8))

    qtbot.waitUntil(lambda: canvas.isValid() and switched_on() > 2, timeout=300_000)
    viewer.layers.remove("fixations")
    assert switched_on() == 0


@pytest.mark.parametrize("way", ["button", "menu"])
def test_new_labels_lie_on_the_image_whichever_of_our_layers_is_selected(viewer, dock, settle, way):
    image = viewer.add_image(da.zeros((40, 2, 90, 70), dtype="u1"), scale=(9, 1, 0.01, 0.01), contrast_limits=(0, 1))
    settle(widget := dock("Segment"))
    (button,) = (one for one in widget.window().findChildren(QPushButton) if one.property("mode") == "new_labels")
    (menu,) = (one.menu() for one in viewer.window.file_menu.actions() if one.text() == "New Layer")
    press = button.click if way == "button" else next(one for one in menu.actions() if "Labels" in one.text()).trigger
    assert viewer.layers.selection.active.name == "fixations"
    press()
    labels = viewer.layers.selection.active
    assert (labels.data.shape, labels.data.dtype, labels.scale[-1]) == ((40, 1, 90, 70), np.int32, image.scale[-1])
    viewer.layers.selection.active = viewer.add_image(np.zeros((5, 6)))
    press()
    assert viewer.layers.selection.active.data.shape == (5, 6)  # napari's own


def test_a_script_closes_the_window_without_a_question(viewer, dock, settle, discs, monkeypatch):
    viewer.add_image(discs.image())
    settle(widget := dock("Segment"))
    assert not unpromised.is_closed_by_script(viewer)
    seen = []
    monkeypatch.setattr(widget.chooser.shared, "may_close", lambda _: seen.append(1))
    viewer.close()
    assert not seen
