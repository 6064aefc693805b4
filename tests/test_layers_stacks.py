"""Propagating, refining and teaching from the console."""

import copy

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fixseg import layers
from napari_fixseg.document.stacks import PropagateJob
from napari_fixseg.layers.session import session_of, view_of
from napari_fixseg.nets.model import Model, as_model
from napari_fixseg.samples import nuclei_movie


@pytest.fixture
def pair(headless, discs):
    return headless.add_image(discs.movie()), headless.add_labels(discs.keyframe(frame=2))


def keyframes(image, labels):
    table = layers.tracks(image, labels).table
    return set(zip(table.frame[table.keyframe], table.label[table.keyframe], strict=True))


def test_one_undo_step_and_propagating_after_it(discs, pair):
    image, labels = pair
    layers.propagate(image, labels)
    whole = labels.data.copy()
    assert [discs.ids(whole[frame], frame) for frame in range(6)] == [[1, 2, 3]] * 6
    layers.propagate(image, labels)  # nothing has changed, so this is no step
    labels.undo()
    np.testing.assert_array_equal(labels.data, discs.keyframe(frame=2))
    layers.propagate(image, labels)
    np.testing.assert_array_equal(labels.data, whole)
    labels.undo()
    labels.redo()
    assert keyframes(image, labels) == {(2, 1), (2, 2), (2, 3)}


def test_a_frame_fixed_with_the_brush_becomes_a_keyframe(pair):
    image, labels = pair
    layers.propagate(image, labels)
    labels.brush_size = 5
    labels.paint((4, 24, 41), 1)
    before = labels.data.copy()
    layers.propagate(image, labels)
    assert keyframes(image, labels) == {(2, 1), (2, 2), (2, 3), (4, 1)}
    np.testing.assert_array_equal(labels.data[[0, 1, 2, 4]], before[[0, 1, 2, 4]])
    np.testing.assert_array_equal(labels.data == 2, before == 2)


@pytest.mark.parametrize("ids", [None, [0]], ids=["object point", "background point"])
def test_a_frame_fixed_with_points_becomes_a_keyframe(headless, discs, ids):
    given = discs.keyframe()
    given[0] = ndimage.grey_dilation(given[0], 7)
    image, labels = headless.add_image(discs.movie()), headless.add_labels(given)
    layers.propagate(image, labels)
    wrong = np.argwhere(labels.data[3] == 2)[0]
    layers.segment(image, headless.add_points([[3, *wrong] if ids else [3, 28, 83]]), labels, ids=ids)
    fixed = labels.data[3].copy()
    assert fixed[28, 83] == 2
    assert not ids or not fixed[tuple(wrong)]
    layers.propagate(image, labels)
    np.testing.assert_array_equal(labels.data[3], fixed)
    assert (3, 2) in keyframes(image, labels)


def test_undoing_a_propagation_leaves_the_cuts_editable(headless, discs):
    image, points = headless.add_image(discs.movie(3)), headless.add_points([[0, *discs.centres[0]]])
    labels = layers.propagate(image, layers.segment(image, points))
    labels.undo()
    points.data = [[0, *discs.centres[1]]]
    layers.propagate(image, layers.segment(image, points, labels))
    assert [discs.ids(labels.data[frame], frame) for frame in range(3)] == [[0, 1, 0]] * 3


def test_the_lineage_shows_a_division_and_uint8_widens_for_it(headless):
    movie, truth = (stack[7:20, 70:190, 70:190] for stack in nuclei_movie())
    given = np.zeros(truth.shape, np.uint8)
    given[0][truth[0] == 1] = 255
    image, labels = headless.add_image(movie, scale=(2, 3, 3)), headless.add_labels(given, scale=(2, 3, 3))
    layers.propagate(image, labels, frames=range(3))
    lineage = headless.layers["lineage"]
    assert lineage.graph == {}
    layers.propagate(image, labels)
    assert lineage.graph == {256: [255], 257: [255]}
    assert tuple(lineage.scale) == (2, 3, 3)
    assert np.unique(labels.data[:4]).tolist() == [0, 255]
    assert np.unique(labels.data[-1]).tolist() == [0, 256, 257]
    assert all(labels.data[tuple(at)] == label for label, *at in lineage.data.round().astype(int))


def test_a_lazy_movie(headless, discs):
    image = headless.add_image(da.from_array(discs.movie(3), (1, -1, -1)))
    labels = layers.propagate(image, layers.segment(image, headless.add_points([[0, *discs.centres[0]]])))
    assert discs.ids(labels.data[2], 2) == [1, 0, 0]
    labels.undo()
    assert not labels.data[1:].any()
    assert discs.ids(layers.refine(image, labels).data[0]) == [1, 0, 0]


def test_only_the_stack_in_view_is_filled(headless, discs):
    image, given = headless.add_image(np.stack([discs.movie(3)] * 2, 1)), np.stack([discs.keyframe(3)] * 2, 1)
    layers.set_axes(image, frame_axis=0)
    labels = headless.add_labels(given)
    headless.dims.set_point(1, 1)
    layers.propagate(image, labels)
    assert labels.data.any((2, 3)).tolist() == [[True, True], [False, True], [False, True]]


def test_bad_input_is_explained(headless, discs, pair):
    image, labels = pair
    with pytest.raises(ValueError, match="no keyframe"):
        layers.propagate(image, headless.add_labels(np.zeros_like(labels.data)))
    with pytest.raises(ValueError, match="has shape"):
        layers.refine(image, headless.add_labels(discs.labels()))
    with pytest.raises(ValueError, match="single image"):
        layers.propagate(headless.add_image(discs.image()), labels)


def test_teaching_ignores_unchecked_masks(pair, monkeypatch):
    from napari_fixseg.nets.model import as_model
    from napari_fixseg.timelapse import training

    seen = []
    monkeypatch.setattr(training, "teach", lambda samples, *_: seen.append(len(samples)) or as_model(None))
    image, labels = pair
    layers.propagate(image, labels)
    layers.train(image, labels)
    labels.brush_size = 5
    labels.paint((4, 24, 41), 1)
    layers.train(image, labels)
    assert seen == [3, 4]
    with pytest.raises(ValueError, match="nothing to learn"):
        layers.train(image, layers.refine(image, labels))


def propagating(image, labels):
    return PropagateJob(view_of(image).document, view_of(image).writable(labels))


def half_written(image, labels):
    """A propagation's steps, just after the first pixels are in the layer."""
    job, before = propagating(image, labels), labels.data.copy()
    job.run()
    steps = job.steps()
    while (labels.data == before).all():
        next(steps)
    return steps


def test_undo_during_the_write_takes_back_the_run_and_not_the_stroke_before(pair):
    image, labels = pair
    view_of(image)
    labels.paint((2, 88, 100), 9)
    before, steps = labels.data.copy(), half_written(image, labels)
    labels.undo()
    list(steps)
    np.testing.assert_array_equal(labels.data, before)
    labels.redo()
    assert labels.data.any((1, 2)).all()


def test_a_stroke_during_the_write_is_kept(pair):
    image, labels = pair
    steps = half_written(image, labels)
    labels.paint((4, 70, 50), 9)
    list(steps)
    assert (labels.data[4, 70, 50], labels.data[4, 70, 60]) == (9, 3)
    labels.undo()
    assert labels.data[4, 70, 50] == 3


def test_a_cut_during_the_write_is_an_undo_step_of_its_own(headless, discs):
    image, given = headless.add_image(discs.movie(3)), discs.keyframe(3)
    labels = headless.add_labels(given * (given == 1))
    steps = half_written(image, labels)
    layers.segment(image, headless.add_points([[0, *discs.centres[1]]]), labels)
    list(steps)
    labels.undo()
    assert [discs.ids(labels.data[frame], frame) for frame in range(3)] == [[1, 0, 0]] * 3


def test_a_daughter_never_takes_the_id_of_an_object_made_during_the_run(headless):
    movie, truth = nuclei_movie()
    keys = np.zeros(movie.shape, np.int32)
    keys[0] = truth[0] == truth[0, 128, 128]
    image, labels = headless.add_image(movie), headless.add_labels(keys)
    job = propagating(image, labels)
    job.run()
    labels.selected_label = 2
    labels.paint((0, 10, 10), 2)
    job.apply()
    assert layers.tracks(image, labels).parents == {3: 1, 4: 1}
    assert np.unique(labels.data[-1]).tolist() == [0, 3, 4]
    assert keyframes(image, labels) == {(0, 1), (0, 2)}


def test_the_console_uses_the_viewers_model_unless_told_otherwise(headless, discs, pair):
    image, labels = pair
    blind = copy.deepcopy(as_model(None).guided)
    blind.decoder[1].bias.data -= 100
    session_of(headless).use_model(Model(as_model(None).clicks, blind))
    assert not layers.propagate(image, labels).data[0].any()
    assert discs.ids(layers.propagate(image, labels, model=None).data[0]) == [1, 2, 3]
