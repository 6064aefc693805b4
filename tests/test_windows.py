import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import disc, iou

from napari_fixseg.features.masks import CroppedMask, masks_of, share_out, touching
from napari_fixseg.features.plane import Plane
from napari_fixseg.features.polar import OFFSETS, Polar
from napari_fixseg.features.window import Window, overlap, whole

quick = settings(max_examples=40, deadline=None, derandomize=True)
RAMP = Plane(np.indices((900, 900)).astype(np.float32), 1, 2, 0)


@quick
@given(st.integers(-100, 400), st.integers(-100, 400), st.integers(150, 1200), st.sampled_from([64, 96]))
def test_each_cell_is_read_from_where_the_window_says(top, left, side, size):
    window = Window(top, left, side)
    pixels, valid = window.sample(RAMP, size)
    places = window.to_image(np.indices((size, size)).transpose(1, 2, 0), size)
    cell = side / size
    inside = ((places > cell) & (places < 899 - cell)).all(2)
    assert valid[inside].all()
    assert not valid[((places < -cell) | (places > 899 + cell)).any(2)].any()
    assert np.abs(pixels.transpose(1, 2, 0) - places)[inside].max() < 0.3 * cell + 0.1


@quick
@given(st.integers(0, 99), st.integers(0, 99), st.integers(24, 100))
def test_one_bright_pixel_survives_the_maximum(row, col, size):
    image = np.zeros((100, 100), np.uint8)
    image[row, col] = 7
    window = Window(-20, -3, 131)
    cell = np.floor(window.to_grid(np.array([row, col]), size) + 0.5 + 1e-9).astype(int)
    assert np.argwhere(window.maximum(Plane(image), size) == 7).tolist() == [cell.tolist()]


def test_polar_cells_are_read_from_their_offsets_and_map_back():
    polar = Polar(np.array([450.0, 440.0]))
    error = polar.sample(RAMP).pixels - OFFSETS - polar.centre[:, None, None]
    assert (np.hypot(*error) < 0.2 + 0.03 * np.hypot(*OFFSETS)).all()
    shape, window = disc((900, 900), (470, 420), 60), Window(380, 340, 180)
    back = polar.regrid(polar.cover(Plane(shape), np.asarray), window, 96)
    assert iou(window.paste(back, whole(shape.shape), fill=0) > 0.5, shape) > 0.97


@quick
@given(st.integers(0, 2**31))
def test_contested_pixels_go_to_the_strongest_claim_and_none_is_lost(seed):
    rng = np.random.default_rng(seed)
    masks, claims = rng.random((4, 8, 8)) < 0.5, rng.integers(0, 3, (4, 8, 8))
    shares = share_out([CroppedMask(whole((8, 8)), mask) for mask in masks], list(claims))
    winner = np.where(masks, claims, -1).argmax(0)
    for i, share in enumerate(shares):
        assert np.array_equal(share.mask, masks[i] & (winner == i))


def test_huge_ids_cost_no_more_than_small_ones():
    labels = np.array([[0, 2**31 - 1, 2**31 - 1], [5, 0, 0]], np.int32)
    assert {label: piece.area for label, piece in masks_of(labels).items()} == {5: 1, 2**31 - 1: 2}


@quick
@given(st.lists(st.builds(Window, st.integers(-20, 60), st.integers(-20, 60), st.integers(1, 30)), max_size=20))
def test_touching_boxes_are_those_that_overlap(windows):
    boxes = [window.box for window in windows]
    expected = [[j for j, other in enumerate(boxes) if overlap(box, other)] for box in boxes]
    assert touching(boxes, boxes) == expected
    assert touching(boxes) == [[j for j in near if j != i] for i, near in enumerate(expected)]
    assert touching(boxes, []) == [[] for _ in boxes]
