"""Transforms, axes and lazy data."""

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_fixseg import layers
from napari_fixseg.layers.session import view_of

TRANSFORMS = [
    {"scale": (0.3, 0.7)},
    {"translate": (-500, 40.5)},
    {"rotate": 35},
    {"scale": (0.1, 0.1), "units": ("um", "um")},
    {"scale": (2, 3), "translate": (7, 8), "rotate": 90, "shear": (0.3,)},
    {"affine": np.array([[0, 2, 5], [1, 0, 9], [0, 0, 1.0]])},
]


def outline(viewer, image, points, **transform):
    return layers.segment(image, viewer.add_points(points, **transform))


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: "+".join(transform))
def test_a_transform_changes_no_pixel_and_the_output_overlays_the_image(headless, discs, transform):
    plain = outline(headless, headless.add_image(discs.image()), discs.centres).data
    headless.layers.clear()
    image = headless.add_image(discs.image(), **transform)
    labels = outline(headless, image, [image.data_to_world(at) for at in discs.centres], units=image.units)
    assert discs.ids(plain) == [1, 2, 3]
    np.testing.assert_array_equal(labels.data, plain)
    for layer in (labels, headless.layers["edges"]):
        np.testing.assert_allclose(layer.data_to_world((90, 11)), image.data_to_world((90, 11)))
        assert layer.units == image.units


def test_points_in_other_units(headless, discs):
    image = headless.add_image(discs.image(), scale=(0.5, 0.5), units=("um", "um"))
    assert discs.ids(outline(headless, image, discs.centres * 500, units=("nm", "nm")).data) == [1, 2, 3]


def test_our_layers_follow_a_pixel_size_that_is_set_later(headless, discs):
    image = headless.add_image(discs.image())
    labels = outline(headless, image, discs.centres[:1])
    image.scale, image.translate, image.rotate = (0.2, 0.3), (5, 5), 20
    np.testing.assert_allclose(labels.data_to_world((90, 11)), image.data_to_world((90, 11)))
    layers.segment(image, headless.add_points([image.data_to_world(discs.centres[1])]), labels)
    assert discs.ids(labels.data) == [1, 2, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda v, zeros: v.add_labels(zeros[:50]), r"\(50, 120\).*\(96, 120\)"),
        (lambda v, zeros: v.add_labels(zeros, scale=(2, 2)), "does not lie on"),
        (lambda v, zeros: v.add_labels(zeros, translate=(0, 1)), "does not lie on"),
        (lambda v, zeros: v.add_image(zeros + 0.5), "whole numbers.*0.5"),
        (lambda v, zeros: v.layers[0], "is the image"),
        (lambda v, zeros: v.add_shapes(), "not Shapes"),
    ],
)
def test_unusable_labels_are_explained(headless, discs, make, message):
    image, labels = headless.add_image(discs.image()), make(headless, np.zeros(discs.shape, np.uint8))
    with pytest.raises(ValueError, match=message):
        layers.segment(image, headless.add_points(discs.centres), labels)


@pytest.mark.parametrize("channels", [3, 4])
def test_rgb_and_rgba(headless, discs, channels):
    data = np.dstack([discs.image()] * 3 + [np.full(discs.shape, 255, np.uint8)])[..., :channels]
    assert discs.ids(outline(headless, headless.add_image(data, rgb=True), discs.centres).data) == [1, 2, 3]


def test_channels_first(headless, discs):
    image = headless.add_image(np.stack([discs.image()] * 3), scale=(1, 2, 2))
    layers.set_axes(image, channel_axis=0)
    labels = outline(headless, image, discs.centres, scale=(2, 2))
    assert discs.ids(labels.data) == [1, 2, 3]
    assert tuple(labels.scale) == (2, 2)


@pytest.mark.parametrize("frames", [1, 3])
def test_short_movies_are_not_taken_for_channels(headless, discs, frames):
    image, last = headless.add_image(discs.movie(frames)), frames - 1
    labels = outline(headless, image, [[last, *at] for at in discs.centres])
    assert not labels.data[:last].any()
    layers.propagate(image, labels)
    assert [discs.ids(labels.data[frame], frame) for frame in range(frames)] == [[1, 2, 3]] * frames


def test_time_then_channels(headless, discs):
    image = headless.add_image(np.stack([discs.movie(5)] * 2, 1), scale=(10, 1, 0.5, 0.5))
    headless.dims.set_point((0, 1), (20, 1))
    labels = outline(headless, image, [[2, 1, *at] for at in discs.centres], scale=image.scale)
    layers.propagate(image, labels)
    assert labels.data.shape == (5, 1, *discs.shape)
    assert discs.ids(labels.data[4, 0], 4) == [1, 2, 3]
    for channel in (0, 1):
        assert labels.get_value((20, channel, *discs.centres[1] / 2), world=True) == 2


def test_flat_points_are_on_the_frame_in_view(headless, discs):
    image = headless.add_image(discs.movie(), scale=(5, 1, 1), translate=(100, 0, 0))
    headless.dims.set_point(0, 115)
    labels = outline(headless, image, discs.centres)
    assert np.flatnonzero(labels.data.any((1, 2))).tolist() == [3]


@pytest.mark.parametrize("kind", ["zarr", "dask", "multiscale"])
def test_a_large_lazy_image_is_read_only_nearby(headless, discs, watched, kind):
    side = 3000
    store = zarr.full((2, side, side), 40, chunks=(1, 250, 250), dtype="u1")
    store[1, 1000:1096, 1000:1120] = discs.image()
    source = watched(store)
    data = {
        "zarr": source,
        "dask": da.from_array(source, (1, 250, 250), meta=np.empty(0, "u1")),
        "multiscale": [source, np.zeros((2, side // 8, side // 8), "u1")],
    }[kind]
    image = headless.add_image(data, contrast_limits=(0, 255))
    points = headless.add_points([[1, *discs.centres[2] + 1000]])
    source.read = 0
    labels = layers.segment(image, points)
    assert 0 < source.read < side**2 / 2
    assert not isinstance(labels.data, np.ndarray)
    assert discs.ids(labels.data[1, 1000:1096, 1000:1120]) == [0, 0, 1]
    labels.undo()
    assert not labels.data[1, 1000:1096, 1000:1120].any()


def test_nan_borders_stay_unlabelled(headless, discs):
    data = discs.image().astype(np.float32)
    data[:, :18] = np.nan
    labels = outline(headless, headless.add_image(data, contrast_limits=(0, 255)), discs.centres).data
    assert labels[24, 24] == 1
    assert not labels[:, :18].any()


def test_the_frame_in_view_when_layers_mix_minutes_and_seconds(headless, discs):
    slow = headless.add_image(discs.movie(), scale=(2, 1, 1), units=("min", "um", "um"))
    fast = headless.add_image(discs.movie(), scale=(60, 1, 1), units=("s", "um", "um"))
    headless.dims.set_point(0, 240)
    assert [view_of(image).shown for image in (slow, fast)] == [(2,), (4,)]
