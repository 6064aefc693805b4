"""Opening images and masks in a viewer, and exporting labels."""

import numpy as np
import pytest
import roifile
import tifffile

from napari_fixseg import layers
from napari_fixseg.io.reading import open_labels
from napari_fixseg.layers.axes import Axes, axes_of, fits, layout_of
from napari_fixseg.layers.measuring import images_beside
from napari_fixseg.layers.points import read_points
from napari_fixseg.layers.session import view_of


@pytest.fixture
def image(headless, discs, tmp_path):
    """Two channels, of which the second is a hundred times as bright."""
    data = discs.movie()[:, None] * np.array([1, 100], np.uint16)[:, None, None]
    metadata = {"axes": "TCYX", "unit": "um", "finterval": 30}
    tifffile.imwrite(tmp_path / "movie.tif", data, imagej=True, resolution=(2, 2), metadata=metadata)
    return layers.open_image(headless, tmp_path / "movie.tif")


@pytest.fixture
def masks(discs):
    return np.stack([discs.labels(frame) for frame in range(6)])


def test_a_movie_opens_calibrated_as_one_lazy_layer(image, headless):
    assert not isinstance(image.data, np.ndarray)
    assert (len(headless.layers), image.axis_labels, axes_of(image)) == (1, tuple("tcyx"), Axes(1, 0, False))
    assert image.scale.tolist() == [30, 1, 0.5, 0.5]
    assert list(map(str, image.units)) == ["second", "pixel", "micrometer", "micrometer"]
    assert (headless.dims.nsteps, headless.dims.current_step[:2]) == ((6, 2, 96, 120), (0, 0))


def test_each_channel_has_its_own_contrast(image, headless):
    assert 180 < image.contrast_limits[1] < 200
    image.contrast_limits = 10, 150
    headless.dims.set_current_step(1, 1)
    assert 18_000 < image.contrast_limits[1] < 20_000
    headless.dims.set_current_step(1, 0)
    assert image.contrast_limits == [10, 150]


def test_points_are_given_in_pixels(image, discs):
    points = layers.fixations(image, [(3, 24, 27)])
    assert layers.fixations(image, [(3, 70, 53), (3, 72, 53)], [5, 5]) is points
    assert discs.ids(layers.segment(image, points, edges="step", motion=0).data[3, 0], 3) == [6, 0, 5]
    with pytest.raises(ValueError, match=r"shape \(N, 3\)"):
        layers.fixations(image, [(24, 27)])


def test_a_point_is_on_the_frame_in_view_whatever_the_units(headless, discs):
    headless.add_image(discs.movie(), scale=(2, 1, 1), units=("s", "µm", "µm"))
    image = headless.add_image(discs.movie(), scale=(2, 1, 1), units=("min", "µm", "µm"))
    points = headless.add_points([(24, 26)], units=("µm", "µm"))
    headless.dims.set_point(0, 240)
    assert discs.ids(layers.segment(image, points, edges="step", motion=0).data[2], 2) == [1, 0, 0]


def test_masks_become_editable_labels_on_the_image(image, headless, masks, tmp_path):
    tifffile.imwrite(path := tmp_path / "masks.tif", masks.astype(np.float32))
    for source in (path, headless.add_image(masks.astype(np.uint8), visible=False)):
        labels = layers.open_labels(image, source)
        assert labels in headless.layers
        assert fits(image, labels)
        assert np.array_equal(labels.data[:, 0], masks)
        labels.paint((0, 0, 5, 5), 300)
        assert labels.data[0, 0, 5, 5] == 300
    for wrong, message in ((masks / 2, "whole numbers"), (masks[0], "only part of"), (masks[:, 1:], "has shape")):
        tifffile.imwrite(path := tmp_path / f"{message}.tif", wrong)
        with pytest.raises(ValueError, match=message):
            layers.open_labels(image, path)


def test_labels_are_exported_with_the_calibration(image, new_labels, masks, tmp_path):
    masks[3:][masks[3:] == 1] = 4
    labels = new_labels(image)
    labels.data[:, 0] = masks
    for name in ("out.ome.tif", "out.ome.zarr"):
        saved = open_labels(layers.export(image, labels, tmp_path / name))
        assert (saved.axes, saved.scale, saved.units) == ("TYX", (30, 0.5, 0.5), ("s", "µm", "µm"))
        assert np.array_equal(saved.data, masks)
    assert len(roifile.roiread(layers.export(image, labels, tmp_path / "out.zip"))) == 18

    view_of(image).segmentation_of(labels).parents = {4: 1}
    folder = layers.export(image, labels, tmp_path / "ctc", ctc=True)
    assert sorted((folder / "res_track.txt").read_text().splitlines()) == ["1 0 2 0", "2 0 5 0", "3 0 5 0", "4 3 5 1"]
    with pytest.raises(ValueError, match="'movie' is read from"):
        layers.export(image, labels, tmp_path / "movie.tif")


def test_masks_without_the_channel_axis_are_measured(image, headless, masks):
    mask = headless.add_image(masks)
    table = layers.measure(image, mask)
    assert table.area.tolist() == [(frame == label).sum() / 4 for frame in masks for label in (1, 2, 3)]
    assert np.allclose(table.intensity_mean_1, 100 * table.intensity_mean_0)


@pytest.mark.usefixtures("viewer")  # which loads napari's own reader
def test_dropped_channels_stay_together_and_other_images_stay_out(headless, discs, tmp_path):
    for name in ("dapi", "gfp"):
        tifffile.imwrite(
            tmp_path / f"{name}.tif", discs.image(), imagej=True, resolution=(2, 2), metadata={"unit": "um"}
        )
    dapi, gfp = (headless.open(tmp_path / f"{name}.tif")[0] for name in ("dapi", "gfp"))
    headless.add_image(discs.image(), name="uncalibrated")
    labels = headless.add_labels(discs.labels())
    assert layers.measure(dapi, labels).unit[0] == "µm"
    assert images_beside(dapi, labels) == [gfp]


def test_points_are_found_through_any_transform(headless, discs):
    image = headless.add_image(discs.movie(), scale=(3, 0.3, 0.7), translate=(6, -40, 1e4), rotate=25)
    pixels = np.random.default_rng(0).integers(0, 90, (50, 3)) / 2
    points = headless.add_points([image.data_to_world(one) for one in pixels])
    assert np.array_equal(read_points(points, headless, image, layout_of(image)).coordinates, pixels)


def test_points_on_a_slide_hide_no_cell(headless):
    slide = headless.add_image(np.broadcast_to(np.uint8(0), (30_000, 30)), contrast_limits=(0, 1))
    points = layers.fixations(slide, [(5, 5)])
    assert (points.size.tolist(), points.canvas_size_limits) == ([8], (8, 8))
