import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import disc, iou, noisy
from scipy import ndimage
from skimage.draw import line

import napari_fixseg as fs
from napari_fixseg.features.contrast import Contrast
from napari_fixseg.features.masks import deepest, masks_of
from napari_fixseg.features.plane import Plane
from napari_fixseg.features.window import as_patch
from napari_fixseg.features.zooming import zoomed
from napari_fixseg.finding import search as searching
from napari_fixseg.finding.search import search

quick = settings(max_examples=12, deadline=None, derandomize=True)


def spots(rows=4, cols=5, radius=10, seed=0, pitch=3.6):
    """Labels of discs on a shaken grid."""
    rng, step = np.random.default_rng(seed), pitch * radius
    labels = np.zeros((round(rows * step), round(cols * step)), np.int32)
    for label, cell in enumerate(np.ndindex(rows, cols), 1):
        centre = (np.add(cell, 0.5) + rng.uniform(-0.1, 0.1, 2)) * step
        labels[disc(labels.shape, centre, radius * rng.uniform(0.85, 1.15))] = label
    return labels


def photo(mask, seed=0):
    return noisy(ndimage.gaussian_filter(mask.astype(float), 1), seed=seed)


def some(labels, *ids):
    return labels * np.isin(labels, ids or (1, 7, 13))


def matched(found, truth, least=0.8):
    """Whether each true object has a find of its own, and there is no other."""
    found, ids = np.asarray(found), np.setdiff1d(truth, 0)
    best = [np.bincount(found[truth == label]).argmax() for label in ids]
    right = all(ours and iou(found == ours, truth == label) >= least for ours, label in zip(best, ids, strict=True))
    return right and len(np.setdiff1d(found, 0)) == len(ids)


@pytest.mark.parametrize("radius", [4, 10, 45])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_every_object_is_found_at_any_size(radius, count):
    truth = spots(radius=radius)
    examples = some(truth, *(1, 7, 13)[:count]) if count else None
    assert matched(fs.find(photo(truth > 0), examples), truth, 0.7 if radius < 5 else 0.85)


def test_examples_come_back_unchanged_and_finds_take_higher_ids():
    truth, confidences = spots(), {}
    examples = some(truth) * 1000
    found = fs.find(photo(truth > 0), examples, confidences=confidences)
    assert np.array_equal(found * (found <= 13000), examples)
    assert sorted(confidences) == np.unique(found[found > 13000]).tolist() == list(range(13001, 13018))
    assert 0.8 < min(confidences.values()) <= max(confidences.values()) <= 1
    assert np.array_equal(fs.find(photo(truth > 0), examples, threshold=1), examples)


def test_a_binary_mask_of_examples_is_as_good_as_labels():
    truth = spots()
    image = photo(truth > 0)
    assert np.array_equal(fs.find(image, some(truth) > 0) > 1, fs.find(image, some(truth)) > 13)


def test_touching_objects_are_parted():
    truth = spots(pitch=1.85, radius=14)
    assert matched(fs.find(photo(np.pad(truth, 9) > 0), np.pad(some(truth), 9), threshold=0.3), np.pad(truth, 9), 0.7)


def test_the_examples_say_whether_nuclei_or_cells_are_meant():
    cells = spots(radius=22, pitch=2.8)
    nuclei = cells * (ndimage.distance_transform_edt(cells) > 12)
    image = photo(0.5 * (cells > 0) + 0.7 * (nuclei > 0))
    assert matched(fs.find(image, some(cells)), cells)
    assert matched(fs.find(image, some(nuclei)), nuclei, 0.7)


def rods_and_discs():
    places, rng = spots(5, 6, pitch=5.5), np.random.default_rng(0)
    rods, discs = np.zeros_like(places), places * (places % 2)
    for label in range(2, 31, 2):
        centre, turn = ndimage.center_of_mass(places == label), rng.uniform(0, np.pi)
        ends = np.add(centre, np.outer([-17, 17], [np.sin(turn), np.cos(turn)])).astype(int)
        rods[line(*ends.ravel())] = label
    return ndimage.grey_dilation(rods, footprint=disc((11, 11), (5, 5), 4.6)), discs


def test_rods_are_told_from_the_discs_beside_them():
    rods, discs = rods_and_discs()
    image = photo(rods + discs > 0)
    assert matched(fs.find(image, some(rods, 2, 10, 20)), rods, 0.7)
    assert matched(fs.find(image, some(discs)), discs)


def test_long_bent_objects_stay_whole():
    rows, cols = np.indices((260, 300))
    truth = np.zeros(rows.shape, np.int32)
    for label, (row, col) in enumerate(np.ndindex(3, 3), 1):
        away = np.hypot(rows - 45 - 82 * row, cols - 55 - 95 * col)
        truth[(np.abs(away - 27) < 5) & (rows - 45 - 82 * row < 12)] = label
    assert matched(fs.find(photo(truth > 0), some(truth, 1, 5, 9)), truth, 0.7)


def test_what_was_rejected_stays_away_and_its_like_loses_confidence():
    truth = spots(5, 6)
    image, masks = Plane(photo((truth > 0) * (0.55 + 0.45 * (truth % 2)))), masks_of(truth)

    def confidences(*rejected):
        finds = search(image, [masks[1], masks[7], masks[13]], [masks[i] for i in rejected])
        return {truth[tuple(deepest(one.mask)[1].astype(int))]: one.confidence for one in finds}

    before, after = confidences(), confidences(2, 10)
    assert not {2, 10} & set(after)
    dim = set(range(2, 31, 2))
    assert all(after.get(label, 0) < before[label] for label in dim)
    assert sum(before[label] > 0.5 > after.get(label, 0) for label in dim) >= 10
    assert all(after[label] > 0.5 for label in set(range(1, 31, 2)) - {1, 7, 13})


def test_finds_keep_off_finished_labels_and_the_edges_lie_on_their_outlines():
    truth = spots()
    taken, edges = (
        (truth == 2) | ((truth == 3) & (ndimage.shift(truth, (0, 16), order=0) == 3)),
        np.zeros(truth.shape, "f4"),
    )
    finds = list(search(Plane(photo(truth > 0)), [masks_of(truth)[1]], taken=Plane(taken), edges=Plane(edges)))
    assert sorted(truth[tuple(deepest(one.mask)[1].astype(int))] for one in finds) == list(range(3, 21))
    assert not any(taken[box][mask].any() for (box, mask), _ in finds)
    rims = ndimage.binary_dilation(truth > 0, iterations=3) ^ ndimage.binary_erosion(truth > 0, iterations=3)
    assert not edges[~rims].any()
    assert all(edges[box].max() > 0.4 for (box, _), _ in finds)


@quick
@given(st.integers(0, 5), st.integers(0, 8), st.sampled_from([(1, 0), (1e-3, 1e6), (4000, 100)]), st.integers(0, 99))
def test_gain_offset_and_channels_of_noise_change_nothing(place, noises, scale, seed):
    truth, rng = spots(3, 5), np.random.default_rng(seed)
    channels = list(rng.normal(size=(noises, *truth.shape)))
    channels.insert(place, photo(truth > 0).astype(float) * scale[0] + scale[1])
    assert matched(fs.find(np.stack(channels), some(truth), channel_axis=0), truth)


def test_the_order_of_channels_does_not_matter():
    truth = spots()
    pixels = np.stack([photo(truth > 0), photo(truth % 3 == 1, 1), 1 - photo(truth % 2, 2)])
    first, second = (Contrast.of([as_patch(one)])(as_patch(one)) for one in (pixels, pixels[[2, 0, 1]]))
    assert np.abs(first - second).max() < 1e-3


def test_nothing_is_found_where_the_image_is_not_finite():
    truth = spots()
    image = photo(truth > 0)
    image[:, 144:], image[18, 55] = np.nan, 1e6
    assert matched(fs.find(image, some(truth)), truth * (np.arange(180) < 144))


@quick
@given(st.floats(0.08, 3), st.integers(0, 20), st.integers(0, 20))
def test_a_zoomed_pixel_does_not_depend_on_the_box(zoom, top, left):
    ramp = Plane(np.add.outer(np.arange(500.0), 0.5 * np.arange(500)))
    pixels, valid = zoomed(ramp, zoom, (slice(top + 2, top + 12), slice(left + 2, left + 12)))
    rows, cols = ((np.arange(2, 12) + first + 0.5) / zoom - 0.5 for first in (top, left))
    assert valid.all()
    assert np.abs(pixels[0] - np.add.outer(rows, 0.5 * cols)).max() < 0.15


def test_tiles_leave_no_seam_and_count_nothing_twice(monkeypatch):
    truth = spots(12, 12, pitch=3)
    truth[np.isin(truth, truth[140:190, 60:300])] = 0
    truth[150:172, 70:290] = 200  # longer than the first halo
    image, told = photo(truth > 0), []
    at_once = fs.find(image, some(truth), threshold=0.1)
    monkeypatch.setattr(searching, "TILE", 96)
    monkeypatch.setattr(searching, "HALOS", (64, 224))
    monkeypatch.setattr(searching, "BLOCK", 80)
    tiled = fs.find(
        da.from_array(image, 100), da.from_array(some(truth), 100), threshold=0.1, progress=lambda *a: told.append(a)
    )
    assert not isinstance(tiled, np.ndarray)
    assert matched(tiled, at_once, 0.9)
    assert len(told) == 26
    assert told[-1] == (1, 1)


def test_progress_can_cancel():
    def cancel(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fs.find(photo(spots() > 0), some(spots()), progress=cancel)


def test_frames_without_examples_use_those_of_another():
    truth = np.stack([spots(seed=seed) for seed in range(3)])
    examples = np.zeros_like(truth)
    examples[1] = some(truth[1])
    found = fs.find(np.stack([photo(one > 0) for one in truth]), examples)
    assert all(matched(*pair) for pair in zip(found, truth, strict=True))
    assert len(np.unique(found)) == 61


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("prompted", [False, True])
def test_a_blank_image_has_no_objects(noise, prompted):
    image = 100 + noise * np.random.default_rng(0).normal(size=(144, 180))
    examples = some(spots())
    # Examples on pure noise ask for patches of noise, so one or two of those may pass.
    assert fs.find(image, examples if prompted else None).max() <= 13 * prompted + 2 * prompted * noise


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (20, 20)])
def test_tiny_images_are_no_trouble(shape):
    assert fs.find(np.random.default_rng(0).random(shape)).shape == shape
    assert not fs.find(np.ones(shape)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"examples": np.ones((30, 31), int)}, r"examples has shape \(30, 31\)"),
        ({"examples": np.zeros((400, 400), int)}, "holds no object"),
        ({"examples": np.diag(np.arange(400))}, "too small"),
        (
            {"examples": disc((400, 400), (200, 200), 150) + 2 * disc((400, 400), (9, 9), 2.5)},
            "differ too much in size",
        ),
        ({"examples": np.full((400, 400), 0.5)}, "whole numbers"),
        ({"image": np.zeros((400, 400, 3))}, "channel_axis"),
        ({"threshold": 50}, "threshold must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fs.find(**{"image": np.eye(400)} | arguments)
