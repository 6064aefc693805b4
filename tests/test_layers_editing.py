"""Ids, the user's brush and undo."""

import numpy as np
import pytest
import zarr

from napari_fixseg import layers


@pytest.fixture
def image(headless, discs):
    return headless.add_image(discs.image(), name="cells")


def paint(labels, where, value):
    labels.data_setitem(np.nonzero(where), value)


def test_uint8_widens_and_can_still_be_undone(headless, discs, image):
    labels = headless.add_labels(np.zeros(discs.shape, np.uint8))
    layers.fixations(image)  # the history begins with the first use of the image
    paint(labels, discs.mask(0), 255)
    layers.segment(image, headless.add_points(discs.centres), labels)
    assert discs.ids(labels.data) == [255, 256, 257]
    labels.undo()
    np.testing.assert_array_equal(labels.data, 255 * discs.mask(0))
    labels.undo()
    assert not labels.data.any()


@pytest.mark.parametrize("store", [np.array, zarr.array])
def test_a_new_id_is_above_the_whole_stack(headless, discs, store):
    given = np.zeros((3, *discs.shape), np.uint16)
    given[2, :3, :3] = 700
    image, labels = headless.add_image(discs.movie(3)), headless.add_labels(store(given))
    layers.segment(image, headless.add_points([[0, *discs.centres[0]]]), labels)
    assert discs.ids(labels.data[0]) == [701, 0, 0]


def test_narrow_labels_on_disk_never_wrap(headless, discs, image):
    labels = headless.add_labels(zarr.array((255 * discs.mask(0)).astype(np.uint8)))
    with pytest.raises(ValueError, match="cannot hold the id 256"):
        layers.segment(image, headless.add_points(discs.centres[1:2]), labels)
    assert discs.ids(labels.data[:]) == [255, 0, 0]


@pytest.mark.parametrize("ever_shown", [False, True])
def test_a_hidden_layer_can_be_written(headless, discs, ever_shown):
    image = headless.add_image(discs.movie(3))
    labels = headless.add_labels(np.zeros((3, *discs.shape), np.uint8), visible=ever_shown)
    labels.visible = False
    headless.dims.set_point(0, 2)
    layers.segment(image, headless.add_points(discs.centres), labels)
    assert discs.ids(labels.data[2], 2) == [1, 2, 3]
    assert not labels.data[:2].any()


def test_the_second_of_two_touching_cells_never_eats_the_first(headless, discs):
    discs.centres = np.array([[48.0, 48], [48, 71]])
    image, points = headless.add_image(discs.picture(discs.mask(0) | discs.mask(1))), headless.add_points([[48, 48]])
    labels = layers.segment(image, points)
    first = labels.data == 1
    points.add([48, 71])
    layers.segment(image, points, labels)
    assert discs.ids(labels.data) == [1, 2]
    assert (labels.data[first & discs.mask(0)] == 1).mean() > 0.95


def test_the_users_objects_are_kept(headless, discs, image):
    given = np.zeros(discs.shape, np.int32)
    given[10:20, 10:40], given[26:31, 78:83] = 5, 9
    labels = headless.add_labels(given.copy())
    layers.segment(image, headless.add_points(discs.centres), labels)
    assert labels.data[24, 24] == 10
    np.testing.assert_array_equal(np.where(labels.data < 10, labels.data, 0), given)


def test_brush_edits_survive_a_new_cut(headless, discs, image):
    points = headless.add_points(discs.centres)
    labels = layers.segment(image, points)
    added, erased = np.zeros((2, *discs.shape), bool)
    added[22:25, 30:50], erased[64:68, 44:48] = True, True
    paint(labels, added, 1)
    paint(labels, erased, 0)
    for shift in (1, 2):
        points.data = discs.centres + shift
        layers.segment(image, points, labels)
        assert (labels.data[added] == 1).all()
        assert not labels.data[erased].any()


def test_a_brush_stroke_steers_the_next_cut(headless, discs):
    discs.centres = np.array([[48.0, 48], [48, 66]])
    image = headless.add_image(discs.picture(discs.mask(0) | discs.mask(1)))
    points = headless.add_points([[48, 44]])
    labels = layers.segment(image, points, edges="step")
    labels.brush_size = 9
    labels.paint((48, 70), 0)
    points.data = [[48, 45]]
    layers.segment(image, points, labels, edges="step")
    assert labels.data[48, 48] == 1
    assert (labels.data[discs.mask(1) & ~discs.mask(0)] == 1).mean() < 0.5


def test_one_undo_step_and_segmenting_after_it(headless, discs, image):
    points = headless.add_points(discs.centres[:2])
    labels = layers.segment(image, points)
    first = labels.data.copy()
    points.add(discs.centres[2])
    layers.segment(image, points, labels)
    layers.segment(image, points, labels)  # nothing has changed, so this is no step
    labels.undo()
    np.testing.assert_array_equal(labels.data, first)
    labels.undo()
    assert not labels.data.any()
    layers.segment(image, points, labels)
    assert discs.ids(labels.data) == [1, 2, 3]


def test_points_take_new_ids_in_another_layer(headless, discs, image):
    points, own = headless.add_points(discs.centres[:2]), headless.add_labels(discs.mask(2).astype(np.uint8))
    first = layers.segment(image, points)
    assert discs.ids(layers.segment(image, points, own).data) == [2, 3, 1]
    assert discs.ids(layers.segment(image, points, first).data) == [1, 2, 0]
    assert points.features["object"].tolist() == [1, 2]


def test_given_ids(headless, discs, image):
    points = headless.add_points([*discs.centres[:2], [90, 110]])
    assert discs.ids(layers.segment(image, points, ids=[7, 300, 0]).data) == [7, 300, 0]
    assert points.features["object"].tolist() == [7, 300, 0]
    with pytest.raises(ValueError, match="each of the 3 points"):
        layers.segment(image, points, ids=[1])


def test_renamed_layers_are_found_and_duplicates_are_the_users(headless, discs, image):
    from napari.layers import Layer

    points = headless.add_points(discs.centres[:1])
    labels = layers.segment(image, points)
    edges = headless.layers["edges"]
    data, state, kind = edges.as_layer_data_tuple()
    copy = headless.add_layer(Layer.create(np.array(data), state, kind))
    image.name, labels.name, edges.name = "a", "b", "c"
    points.add(discs.centres[1])
    layers.segment(image, points, labels)
    assert len(headless.layers) == 6
    assert edges.data[28, 88:96].max() > 0.5
    assert not copy.data[28, 88:96].any()
    with pytest.raises(ValueError, match="cannot be the edge map"):
        layers.segment(image, points, edges=edges)
    assert discs.ids(layers.segment(image, headless.add_points(discs.centres[:1]), edges=copy).data) == [1, 0, 0]


def test_the_history_does_not_grow_without_end(headless, image, monkeypatch):
    monkeypatch.setattr("napari_fixseg.document.history.MOST_ACTIONS", 2)
    layers.fixations(image)
    labels = layers.open_labels(image, headless.add_labels(np.zeros(image.data.shape, int)))
    for label in (1, 2, 3):
        labels.paint((10, 20 * label), label)
    for _ in range(3):
        labels.undo()
    assert np.unique(labels.data).tolist() == [0, 1]


@pytest.mark.parametrize("tool", ["brush", "coordinates"])
def test_an_object_painted_in_place_of_an_undone_cut_is_the_users(headless, discs, tool):
    image, points = headless.add_image(discs.movie(2)), headless.add_points([[1, *discs.centres[0]]])
    labels = layers.segment(image, points)
    labels.undo()
    labels.brush_size = 21
    if tool == "brush":
        labels.paint((1, 24, 25), 1)
    else:
        paint(labels, np.stack([np.zeros(discs.shape, bool), discs.mask(0, 2)]), 1)
    painted = labels.data == 1
    points.data = [[1, *discs.centres[1]]]
    layers.segment(image, points, labels)
    assert labels.data[1, 28, 81] == 1
    assert (labels.data[painted] == 1).all()


def test_a_stroke_far_from_its_object_survives_when_that_and_another_are_cut(headless, discs):
    image, points = headless.add_image(np.tile(discs.image(), 3)), headless.add_points([discs.centres[0]])
    labels = layers.segment(image, points)
    labels.paint((24, 272), 1)
    points.data = [(25, 25), (24, 260)]
    painted = labels.data[:, 240:] == 1
    layers.segment(image, points, labels, ids=[1, 2])
    assert labels.data[24, 260] == 2
    assert (labels.data[:, 240:][painted] == 1).all()
