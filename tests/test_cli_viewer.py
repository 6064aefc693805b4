"""What the real widgets save gives the same result at the command line, and the other way round."""

import shlex

import napari
import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QPushButton
from scipy import ndimage
from test_document import state

import napari_fixseg as fs
from napari_fixseg import layers
from napari_fixseg.cli import main
from napari_fixseg.document.storage import open_project
from napari_fixseg.io.reading import open_labels
from napari_fixseg.nets.model import as_model

POINTS, IDS = [[1, 24, 25], [1, 28, 81], [1, 30, 85], [1, 28, 90], [3, 70, 53]], [1, 2, 2, 0, 3]


def replay(line):
    assert main([*shlex.split(line), "-o", "replayed.tif", "--debug"]) == 0
    return np.asarray(open_labels("replayed.tif").data)


@pytest.fixture(autouse=True)
def movie(tmp_path, monkeypatch, discs):
    """Faint, grainy discs that move over a still ground, so that each setting shows in the outlines."""
    monkeypatch.chdir(tmp_path)
    grain, ground = ndimage.gaussian_filter(np.random.default_rng(0).normal(300, 150, (2, *discs.shape)), (0, 1, 1))
    frames = [np.where(discs.labels(4 * t - 3), np.roll(grain, 4 * t, 1) + 60, ground) for t in range(4)]
    movie = np.array(frames, np.uint16)
    tifffile.imwrite("movie.tif", movie, imagej=True, resolution=(2, 2), metadata={"axes": "TYX", "unit": "um"})
    return movie


@pytest.mark.parametrize("edges", ["Learned", "Filter: step"])
def test_the_widgets_points_and_settings_replay_on_a_movie(viewer, dock, press, edges):
    image, widget = layers.open_image(viewer, "movie.tif"), dock("Segment", live=False)
    points = layers.fixations(image, POINTS, IDS)
    widget.edges.setCurrentText(edges)
    widget.settings["smoothness"].value, widget.settings["passes"].value = 20, 3
    press(widget, widget.segment_button)
    seen = widget.labels.value.data
    assert np.unique(seen).tolist() == [0, 1, 2, 3]
    points.save("fixations.csv")
    layers.save_project(image, "work.fixseg")
    for saved in ("fixations.csv", "work.fixseg"):
        assert np.array_equal(replay(f"segment movie.tif --points {saved}"), seen)
    for other in ("--smoothness 1000", "--motion 0", "--along-z") if edges != "Learned" else ():
        assert not np.array_equal(replay(f"segment movie.tif --points fixations.csv {other}"), seen)


def test_painted_walls_replay_from_a_project_and_are_asked_for_otherwise(headless, discs, capsys):
    image, walls = layers.open_image(headless, "movie.tif"), np.zeros((4, *discs.shape), np.uint8)
    walls[1, 10:40, 10:40], walls[1, 11:39, 11:39], walls[1, 10] = 3, 0, 200
    points = layers.fixations(image, POINTS[:1])
    edges = headless.add_labels(walls, name="fence", scale=image.scale, units=image.units)
    seen = layers.segment(image, points, edges=edges, passes=0).data
    layers.save_project(image, "work.fixseg")
    assert np.array_equal(replay("segment movie.tif --points work.fixseg"), seen)
    points.save("fixations.csv")
    assert main(shlex.split("segment movie.tif --points fixations.csv -o cells.tif")) == 1
    assert "'fence'" in capsys.readouterr().err
    tifffile.imwrite("fence.tif", walls, photometric="minisblack")
    assert np.array_equal(replay("segment movie.tif --points fixations.csv --walls fence.tif -o new.fixseg"), seen)
    assert np.array_equal(replay("segment movie.tif --points new.fixseg"), seen)


def test_a_projects_model_and_keyframes_replay(headless):
    as_model(None).save("model.safetensors")
    model = fs.Model.load("model.safetensors")
    for net in (model.clicks, model.guided):
        for weights in net.parameters():
            weights.data *= 1.03
    image = layers.open_image(headless, "movie.tif")
    cells = layers.segment(image, layers.fixations(image, POINTS, IDS), model=model)
    cut = np.array(cells.data)
    layers.propagate(image, cells, model=model)
    cells.data[2, 20:28, 35:41] = 1
    layers.save_project(image, "work.fixseg", model=model)
    assert np.array_equal(replay("segment movie.tif --points work.fixseg"), cut)
    assert not np.array_equal(replay("segment movie.tif --points work.fixseg --model model.safetensors"), cut)
    layers.propagate(image, cells, model=model)
    assert np.array_equal(replay("propagate movie.tif --labels work.fixseg -o after.fixseg"), cells.data)
    assert open_project("after.fixseg")[0].model.fingerprint == model.fingerprint

    opened = layers.open_project(other := type(headless)(), "after.fixseg")
    assert np.array_equal(opened.labels.data, cells.data)
    assert opened.points in other.layers
    assert opened.points.data.tolist() == POINTS
    assert layers.tracks(opened.image, opened.labels).table.equals(layers.tracks(image, cells).table)


def test_the_viewers_axes_replay_whatever_the_file_says(headless, movie):
    image = headless.add_image(movie[None, :, None], scale=(1, 3, 1, 2, 2), units=("px", "nm", "px", "nm", "nm"))
    layers.set_axes(image, channel_axis=2, frame_axis=1, along_z=True)
    cells = layers.segment(image, layers.fixations(image, [[0, 1, 24, 25]]))
    cut = np.array(cells.data).squeeze()
    layers.propagate(image, cells, frames=range(3))
    layers.save_project(image, "work.fixseg")
    assert np.array_equal(replay("segment movie.tif --points work.fixseg"), cut)
    layers.propagate(image, cells)
    assert np.array_equal(replay("propagate movie.tif --labels work.fixseg"), cells.data.squeeze())
    saved = open_labels("replayed.tif")
    assert (saved.axes, saved.scale, saved.units) == ("ZYX", (3, 2, 2), ("nm",) * 3)


def test_the_same_actions_in_the_viewer_and_at_the_command_line_give_equal_projects(viewer, dock, press):
    def assert_equal(line):
        assert main([*shlex.split(line), "--debug"]) == 0
        layers.save_project(image, "viewer.fixseg")
        assert state(open_project("viewer.fixseg")[0]) == state(open_project(line.split()[-1])[0])

    image, tools = layers.open_image(viewer, "movie.tif"), dock("All tools")
    tools.segment.live.click()
    points = layers.fixations(image, POINTS, IDS)
    press(tools.segment, tools.segment.segment_button)
    points.save("fixations.csv")
    assert_equal("segment movie.tif --points fixations.csv -o cut.fixseg")
    press(tools.timelapse, tools.timelapse.propagate_button)
    assert_equal("propagate movie.tif --labels cut.fixseg -o carried.fixseg")
    tools.segment.finder.all_frames.click()
    press(tools.segment, tools.segment.finder.find_button)
    assert_equal("find movie.tif --labels carried.fixseg -o found.fixseg")


def test_the_demo_opens_every_widget(viewer, monkeypatch):
    monkeypatch.setattr(napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    assert main(["demo"]) == 0
    (tools,) = viewer.window.dock_widgets.values()
    assert {"Segment", "Propagate", "Teach", "Measure"} <= {one.text() for one in tools.findChildren(QPushButton)}
    assert viewer.layers["dividing nuclei"].ndim == 3
