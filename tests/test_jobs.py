"""Whole jobs, by mouse and keys, from a plain window and its menus."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari import Viewer
from napari.components import ViewerModel
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QApplication
from skimage.color import rgb2hsv
from test_project_widget import answers, movie  # noqa: F401

from napari_fixseg import layers
from napari_fixseg.document import recovery
from napari_fixseg.io.project import Project
from napari_fixseg.layers.axes import Axes, axes_of
from napari_fixseg.layers.calibration import set_step
from napari_fixseg.layers.session import session_of
from napari_fixseg.nets.model import SHIPPED, Model
from napari_fixseg.widgets.window import _KEEPING

# ruff: noqa: F811
LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
CONTROL = Qt.KeyboardModifier.ControlModifier


class User:
    def __init__(self, viewer, qtbot, settle):
        self.viewer, self.qtbot, self._settle = viewer, qtbot, settle
        self.canvas = viewer.window._qt_viewer.canvas.native
        viewer.window.show()
        viewer.window.resize(1366, 700)
        qtbot.waitExposed(self.canvas)
        (menu,) = (one.menu() for one in viewer.window.plugins_menu.actions() if one.text() == "Fixseg")
        menu.actions()[0].trigger()
        (self.tools,) = viewer.window.dock_widgets.values()
        self.files, self.segment, self.timelapse, self.teach, self.measure = self.tools.panels

    @property
    def labels(self):
        return np.asarray(self.segment.labels.value.data)

    def wait(self):
        for panel in self.tools.panels:
            self._settle(panel)

    def press(self, button):
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, LEFT)
        self.wait()

    def tab(self, index):
        bar = self.tools.tabs.tabBar()
        self.qtbot.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())
        self.wait()

    def key(self, key, held=PLAIN):
        self.qtbot.keyClick(self.canvas, key, held)
        self.wait()

    def type(self, box, text):
        box.setText(text)
        self.qtbot.keyClick(box, Qt.Key.Key_Return)
        self.wait()

    def click(self, at, button=LEFT, held=PLAIN):
        camera, world = self.viewer.scene.camera, self.segment.image.value.data_to_world(at)[-2:]
        offset = np.subtract(world, camera.center[1:]) * camera.zoom
        y, x = offset + (self.canvas.height() / 2, self.canvas.width() / 2)
        self.qtbot.mouseClick(self.canvas, button, held, QPoint(round(x), round(y)))
        self.qtbot.wait(1) if (button, held) == (LEFT, PLAIN) else self.wait()

    def quit(self):
        """Whether the window would close. napari's own handler is not reached, so it stays."""
        return not self.tools.chooser.shared.eventFilter(self.tools.window(), QCloseEvent())


@pytest.fixture
def user(viewer, qtbot, settle):
    return User(viewer, qtbot, settle)


def follow_two(user, viewer, discs):
    user.wait()
    viewer.dims.set_current_step(0, 0)
    for at in discs.centres[:2]:
        user.click(at)
    user.wait()
    user.press(user.timelapse.propagate_button)


@pytest.fixture
def tracked(user, viewer, movie, discs):
    """Two of the discs, through a movie that was dropped on the canvas."""
    viewer.open(movie)
    follow_two(user, viewer, discs)


def test_thirty_touching_nuclei_to_a_table(user, answers, discs, tmp_path):
    centres = 24 + 23 * np.indices((5, 7)).reshape(2, -1).T
    far = np.hypot(*(np.indices((140, 186))[..., None] - centres.T[:, None, None])).min(-1)
    tifffile.imwrite(tmp_path / "nuclei.tif", discs.picture(np.clip((12.5 - far) / 3, 0, 1)))
    answers.append(tmp_path / "nuclei.tif")
    user.press(user.files.open_button)
    for at in centres[:30]:
        user.click(at)
    user.wait()
    user.click((70, -2))
    assert "beside the image" in user.segment.runner.status.text()
    assert user.labels[tuple(centres.T)].tolist() == [*range(1, 31), 0, 0, 0, 0, 0]

    user.click(centres[0] - (0, 8), RIGHT)
    user.click(centres[30] - (0, 5), held=SHIFT)
    assert (user.labels[24, 16], user.labels[24, 24], user.labels[tuple(centres[30] - (0, 5))]) == (0, 1, 30)
    user.tab(2)
    user.type(user.measure.axes.pixel, "0.5")
    answers.append(tmp_path / "areas")
    user.press(user.measure.export_button)
    table = pd.read_csv(tmp_path / "areas.csv")
    assert table.area.tolist() == (np.bincount(user.labels.ravel())[1:] / 4).tolist()
    assert table.area[1:29].to_numpy() == pytest.approx(np.pi * 11**2 / 4, rel=0.25)


def test_a_movie_from_clicks_to_a_plot(user, tracked, viewer, answers, discs, tmp_path):
    assert [discs.ids(user.labels[frame], frame) for frame in range(6)] == [[1, 2, 0]] * 6
    viewer.dims.set_current_step(0, 3)
    for at in ((24, 36), (33, 27)):  # the second is on a mask that is no longer Propagate's
        user.click(at, RIGHT)
        assert (user.labels[3][at], user.labels[3, 22, 24]) == (0, 1)
    fixed = user.labels[3].copy()
    user.tab(1)
    user.teach.seconds.setValue(1)
    user.press(user.teach.teach_button)
    assert "Overlap" in user.teach.runner.status.text()
    user.tab(0)
    user.press(user.timelapse.propagate_button)
    assert np.array_equal(user.labels[3] == 1, fixed == 1)
    assert viewer.layers.selection.active.name == "fixations"

    before = user.labels.copy()
    answers += ["Cancel", "Save", tmp_path / "work"]
    assert not user.tools.window().close()
    assert user.quit()
    assert user.quit()  # with no question now
    viewer.layers.clear()
    viewer.open(tmp_path / "work.fixseg", plugin="napari-fixseg")
    user.wait()
    user.tab(2)
    assert user.measure.plot.isVisible()
    assert user.measure.column.currentText() == "area (µm²)"
    lines = sorted(one.yData.tolist() for one in user.measure.plot.listDataItems())
    assert lines == sorted(((before == label).sum((1, 2)) / 4).tolist() for label in (1, 2))
    assert not session_of(viewer).unsaved
    user.segment.labels.value.paint((0, 5, 5), 9)
    answers.append("Discard")
    assert user.quit()
    assert Project.load(tmp_path / "work.fixseg").labels.data[0, 5, 5] == 0


def test_a_point_for_this_object_never_takes_a_mask_away(user, tracked, viewer, discs):
    viewer.dims.set_current_step(0, 4)
    user.key("t")
    user.click(discs.centres[0] + 4)  # the last point was of object 2, on another frame
    user.key(Qt.Key.Key_Return)
    assert discs.ids(user.labels[4], 4) == [1, 2, 0]


def test_a_lost_object_is_found_with_one_click(user, viewer, discs):
    shown = [discs.mask(0, t) | discs.mask(1 if t < 3 else 2, t) for t in range(5)]
    viewer.add_image(np.stack([discs.picture(mask, t) for t, mask in enumerate(shown)]))
    follow_two(user, viewer, discs)
    user.press(user.timelapse.doubt_button)
    assert "object 2 is lost on frame 3. If it is there, Shift-click" in user.timelapse.runner.status.text()
    viewer.fit_to_view()
    user.click(discs.centres[2], held=SHIFT)
    assert user.labels[3, 70, 50] == 2


def test_the_next_image_puts_the_last_away_and_asks_nothing(user, tracked, viewer, answers, movie, discs, tmp_path):
    first, earlier, labels = user.segment.image.value, [one.name for one in viewer.layers], user.labels.copy()
    for number in range(4):
        tifffile.imwrite(path := tmp_path / f"still {number}.tif", discs.image())
        answers.append(path)
        user.press(user.files.open_button)
        assert user.segment.labels.value is None
        user.click(discs.centres[0])
        user.wait()
        assert [one.name for one in viewer.layers] == [path.stem, "edges", "fill", f"{path.stem} labels", "fixations"]
    assert (viewer.dims.ndim, viewer.layers.selection.active) == (2, user.segment.points)
    user.segment.image.value = first
    user.wait()
    assert sorted(one.name for one in viewer.layers) == sorted(earlier)
    assert np.array_equal(user.labels, labels)

    viewer.open(tmp_path / "still 0.tif")  # dropped
    user.qtbot.waitUntil(lambda: len(viewer.layers) == 3)
    answers += ["Save", tmp_path / "first", "Discard", "NoToAll"]
    assert user.quit()
    assert np.array_equal(Project.load(tmp_path / "first.fixseg").labels.data, labels)


@pytest.mark.parametrize(
    ("axes", "roles"), [("CYX", Axes(0)), ("ZYX", Axes(None, 0, True)), ("TYX", Axes(None, 0)), ("TCYX", Axes(1, 0))]
)
def test_a_dropped_file_gets_its_axes_and_pixel_size(viewer, dock, settle, discs, tmp_path, axes, roles):
    data = np.broadcast_to(discs.image(), (5,) * (len(axes) - 2) + discs.shape)
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(2, 2), metadata={"axes": axes, "unit": "um"})
    (image,), widget = viewer.open(tmp_path / "a.tif"), dock("Segment")
    assert (axes_of(image), image.scale[-2:].tolist()) == (roles, [0.5, 0.5])
    later = viewer.add_labels(np.zeros(viewer.layers["edges"].data.shape, np.uint8))
    settle(widget)
    assert later.scale[-1] == 0.5


def test_the_console_measures_a_dropped_file_in_its_units_unless_told_otherwise(headless, movie, discs):
    for scale, area in ((None, 0.25), ((1, 3, 3), 9)):
        (image,) = headless.open(movie, scale=scale)
        table = layers.measure(image, headless.add_labels(discs.keyframe()))
        assert table.area[0] == area * discs.mask(0).sum()
        headless.layers.clear()


@pytest.fixture
def still(user, viewer, discs):
    image = viewer.add_image(discs.image(), name="cells")
    user.wait()
    viewer.fit_to_view()
    return image


def test_one_key_takes_back_whatever_was_done_last_whichever_layer_is_selected(user, viewer, tracked, discs):
    def seen():
        return user.labels.tobytes(), user.segment.points.data.tolist()

    labels, stages = user.segment.labels.value, [seen()]
    for action in (
        lambda: labels.paint((2, 85, 100), 9),
        lambda: user.click(discs.centres[2]),
        lambda: user.press(user.timelapse.propagate_button),
        lambda: user.click(discs.centres[0], held=CONTROL),
        lambda: user.segment.points.remove([0]),
    ):
        action()
        user.wait()
        stages.append(seen())
    assert len({stage[0] for stage in stages}) == len(stages)
    for layer, stage in zip(("movie", "fixations", labels.name, "fill", "lineage"), stages[-2::-1], strict=True):
        viewer.layers.selection.active = viewer.layers[layer]
        user.key("z", CONTROL)
        assert seen() == stage
    user.key(Qt.Key.Key_Return)
    assert seen() == stages[0]  # what was undone stays so
    for stage in stages[1:]:
        user.key("z", CONTROL | SHIFT)
        assert seen() == stage


def test_a_click_works_or_says_why_not_whichever_layer_is_selected(user, viewer, still, discs):
    for layer, at in zip(("cells", "fill", "cells labels"), discs.centres, strict=True):
        viewer.layers.selection.active = viewer.layers[layer]
        user.click(at)
        user.wait()
    assert discs.ids(user.labels) == [1, 2, 3]
    viewer.layers["cells labels"].mode = "pick"
    user.click(discs.centres[1])
    assert "'cells labels' took that click for its tool (pick)" in user.segment.runner.status.text()
    user.key("n")
    still.visible = False
    user.click((80, 100))
    assert "'cells' is hidden" in user.segment.runner.status.text()
    assert len(user.segment.points.data) == 3


def test_control_s_saves_and_asks_before_it_replaces_other_work(user, viewer, still, answers, discs, tmp_path):
    user.click(discs.centres[0])
    user.wait()
    answers.append(path := tmp_path / "work.fixseg")
    user.key("s", CONTROL)
    assert discs.ids(Project.load(path).labels.data) == [1, 0, 0]
    viewer.layers.remove("cells labels")
    answers.append(False)
    user.key("s", CONTROL)
    assert discs.ids(Project.load(path).labels.data) == [1, 0, 0]
    answers.append(True)
    user.key("s", CONTROL)
    assert Project.load(path).labels is None
    assert discs.ids(Project.load(tmp_path / "work (earlier 1).fixseg").labels.data) == [1, 0, 0]
    user.key("z", CONTROL)
    assert discs.ids(viewer.layers["cells labels"].data) == [1, 0, 0]


@pytest.mark.parametrize("then", ["delete the image", "clear", "redo", "own layer", "no image", "teach"])
def test_closing_asks_about_any_unsaved_work(user, viewer, movie, answers, discs, tmp_path, then):
    image = layers.open_image(viewer, movie)
    user.wait()
    user.click(discs.centres[0])
    user.wait()
    if then == "redo":
        user.key("z", CONTROL)
    if then not in ("delete the image", "clear"):
        path = layers.save_project(image, tmp_path / "work")
        assert user.quit()
    if then == "delete the image":
        viewer.layers.remove(image)
    elif then == "clear":
        viewer.layers.clear()
    elif then == "redo":
        user.key("z", CONTROL | SHIFT)
    elif then == "own layer":
        own = viewer.add_labels(np.zeros(image.data.shape, np.uint8), scale=image.scale, units=image.units)
        user.wait()
        own.paint((0, 5, 5), 1)
    elif then == "teach":
        session_of(viewer).use_model(Model.load(SHIPPED))
    else:
        movie.rename(tmp_path / "elsewhere.tif")
        user.files.open(path)
        user.wait()
        user.segment.labels.value.paint((0, 5, 5), 9)
    user.wait()
    answers.append("Cancel")
    assert not user.quit()
    answers += ["Save", tmp_path / "work"] if then in ("delete the image", "clear") else ["Save"]
    answers += [True] if then == "no image" else []  # to the remark that the image is missing
    assert user.quit()
    assert discs.ids(Project.load(tmp_path / "work.fixseg").labels.data[0]) == [1, 0, 0]


def test_each_project_keeps_its_own_model(user, viewer, movie, discs, tmp_path):
    other = layers.save_project(layers.open_image(elsewhere := ViewerModel(), movie), tmp_path / "b")
    elsewhere.layers.clear()
    user.files.open(movie)
    user.wait()
    first, model = user.segment.image.value, Model.load(SHIPPED)
    session_of(viewer).use_model(model)
    layers.save_project(first, tmp_path / "a")
    user.files.open(other)
    user.wait()
    assert user.tools.chooser.model.text() == "Model in use: the shipped one."
    user.segment.image.value = first
    user.press(user.files.save_button)
    assert session_of(viewer).model is model
    assert Project.load(tmp_path / "a.fixseg").model


def test_work_is_offered_again_after_a_crash(viewer, dock, settle, answers, discs, qtbot, monkeypatch):
    viewer.add_image(discs.image(), name="cells")
    widget = dock("Segment")
    widget.points.add(discs.centres[1])
    settle(widget)
    keepers, history = widget.chooser.shared.keepers, widget.view.document.history
    qtbot.waitUntil(lambda: any(one.revision == history.revision for one in keepers.values()), timeout=300_000)
    _KEEPING.submit(int).result()
    assert not recovery.abandoned()  # while its napari is running

    monkeypatch.setattr(recovery, "_owner", lambda pid: [])
    answers.append("Open")
    second = Viewer(show=False)
    try:
        again = second.window.add_plugin_dock_widget("napari-fixseg", "Segment")[1]
        qtbot.waitUntil(lambda: "cells labels" in second.layers, timeout=300_000)
        assert discs.ids(second.layers["cells labels"].data) == [0, 1, 0]
        assert np.array_equal(second.layers["cells"].data, discs.image())
        answers.append("Discard")
        assert again.chooser.shared.may_close(again)
        _KEEPING.submit(int).result()
        assert not list(recovery.recovery_folder().iterdir())
    finally:
        second.close()


def test_a_step_is_typed_with_its_unit(user, viewer, discs):
    image = viewer.add_image(discs.movie(3))
    layers.segment(image, layers.fixations(image, [(t, 24, 24 + t) for t in range(3)], [1] * 3))
    user.wait()
    user.tab(2)
    for text in ("10 min", "10 parsecs"):
        user.type(user.measure.axes.step, text)
    assert "'parsecs' is not a unit of time" in user.measure.runner.status.text()
    user.press(user.measure.measure_button)
    assert (user.measure.job.table.time.tolist(), user.measure.job.table.time_unit[0]) == ([0, 10, 20], "min")


def test_outlines_are_bright_contours_over_a_light_fill_with_ids_and_tracks_to_match(user, viewer, tracked):
    labels, fill, lineage = user.segment.labels.value, viewer.layers["fill"], viewer.layers["lineage"]
    assert (labels.contour, labels.opacity, fill.contour, fill.data is labels.data) == (1, 1, 0, True)
    assert fill.opacity <= 0.25
    hue, saturation, value = rgb2hsv(labels.colormap.map(np.arange(1, 99, dtype=np.int32))[:, :3]).T
    assert min(saturation.min(), value.min()) > 0.5
    assert hue.max() < 0.6  # from there on are the blues, purples and pinks of stains
    assert np.allclose(lineage.track_colors, [labels.get_color(int(label)) for label in lineage.data[:, 0]])
    user.segment.ids.click()
    viewer.dims.set_current_step(0, 4)
    assert viewer.layers["ids"].text.values.tolist() == ["1", "2"]
    assert np.allclose(viewer.layers["ids"].data, [(4, 24, 28), (4, 28, 84)], atol=1)
    labels.visible = False
    assert not fill.visible


def test_channels_are_ticked_for_use_and_seen_together(user, viewer, discs):
    wide = np.hypot(*np.indices(discs.shape) - 24) < 20
    data = np.stack([discs.picture(discs.mask(0)), discs.picture(wide)])
    viewer.add_image(data, axis_labels=tuple("cyx"), metadata={"channel_names": ("dna", "actin")})
    user.wait()
    chooser = user.tools.chooser
    chooser.in_colour.click()
    assert (viewer.layers["channels"].data[24][[24, 40, 60]] > 128).tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 0]]
    assert [tick.text() for tick in chooser.ticks] == ["dna", "actin"]
    chooser.ticks[0].click()
    user.click(discs.centres[0])
    user.wait()
    assert np.count_nonzero(user.labels) == pytest.approx(wide.sum(), rel=0.1)
    assert not viewer.layers["channels"].data[..., 0].any()
    chooser.ticks[1].click()
    assert chooser.ticks[1].isChecked()  # the last one stays


def test_a_z_stack_is_called_one_and_its_z_shows_in_3d(user, viewer, discs):
    viewer.add_image(np.stack([discs.movie(5)] * 2, 1), axis_labels=tuple("zcyx"))
    user.wait()
    assert (user.tools.heading.text(), user.tools.chooser.summary.text()[:20]) == ("Z-stack", "Z-stack: axis 0 (5).")
    viewer.dims.ndisplay = 3
    assert viewer.dims.displayed == (0, 2, 3)


def test_the_write_waits_for_a_stroke_to_end(viewer, dock, discs, qtbot, settle, monkeypatch):
    viewer.add_image(discs.movie(3))
    labels, widget, asked = viewer.add_labels(discs.keyframe(3)), dock("Time-lapse"), []
    with monkeypatch.context() as patch:
        patch.setattr(QApplication, "mouseButtons", lambda: asked.append(1) or LEFT)
        widget.propagate_button.click()
        qtbot.waitUntil(lambda: len(asked) > 20, timeout=300_000)
        assert not labels.data[1:].any()
    settle(widget)
    assert discs.ids(labels.data[2], 2) == [1, 2, 3]


@pytest.mark.parametrize(("along_z", "step"), [(False, (5, "min")), (False, (1, "h")), (True, (2, "µm"))])
def test_every_layer_stays_on_the_frame_in_view_when_the_step_gets_a_unit(headless, discs, along_z, step):
    image = headless.add_image(discs.movie())
    layers.set_axes(image, along_z=along_z)
    layers.propagate(image, layers.segment(image, layers.fixations(image, [(2, 24, 26)])))
    headless.dims.set_current_step(0, 2)
    set_step(image, [0], step)
    assert {float(layer._data_slice.point[0]) for layer in headless.layers} == {2}
