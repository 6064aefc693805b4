"""The arrays behind large layers, against NumPy."""

import copy
from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import napari_fixseg as fs
from napari_fixseg import arrays
from napari_fixseg.arrays import tiles
from napari_fixseg.document import layout
from napari_fixseg.features import nearby
from napari_fixseg.features.plane import Plane
from napari_fixseg.layers.unpromised import Pyramid

SHAPE = (2, 21, 17)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def slices(length):
    ends = st.none() | st.integers(-length - 2, length + 2)
    return st.builds(slice, ends, ends, st.none() | st.integers(1, 9))


blocks = st.tuples(*(slices(n) | st.integers(-n, n - 1) for n in SHAPE))
coordinates = st.lists(st.tuples(*(st.integers(0, n - 1) for n in SHAPE)), min_size=1, unique=True).map(
    lambda some: tuple(np.array(some).T)
)
indices = blocks | coordinates | st.sampled_from([..., 1, (..., 3), np.indices(SHAPE).sum(0) % 5 == 0])


@quick
@given(st.lists(st.tuples(indices, indices), min_size=1, max_size=4))
def test_every_level_of_a_pyramid_holds_what_numpy_would(steps):
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in ((tiles, "CHUNK", 8), (arrays, "CHUNK", 8), (tiles, "HOT_BYTES", 1500)):
            patch.setattr(module, name, value)
        patch.setattr(layout, "COARSEST", 6)
        levels, truth = Pyramid.of(layout._pyramid(SHAPE, np.int32, (1, 2))), np.zeros(SHAPE, np.int32)
        rng = np.random.default_rng(0)
        for written, read in steps:
            levels[0][written] = truth[written] = rng.integers(0, 4, np.shape(truth[written]))
            np.testing.assert_array_equal(levels[0][read], truth[read], strict=True)
        assert len(levels) == 3
        for k, level in enumerate(levels):
            np.testing.assert_array_equal(np.asarray(level), truth[:, :: 2**k, :: 2**k])
        np.testing.assert_array_equal(levels[0].as_zarr()[:], truth)
        assert levels[0].highest >= truth.max()


def test_a_copy_of_tiles_is_its_own():
    first = tiles.Tiles((4, 4), np.int32)
    first[1, 1] = 5
    first.as_zarr()
    second = copy.deepcopy(first)
    second[1, 1] = 6
    assert (second.as_zarr()[1, 1], first.as_zarr()[1, 1]) == (6, 5)


@pytest.mark.parametrize("index", [(4, 0), (np.array([4]), np.array([0])), (0, 0, 0), (np.array([1]), slice(None))])
def test_tiles_refuse_what_they_cannot_index(index):
    with pytest.raises(IndexError):
        tiles.Tiles((4, 4), np.int32)[index] = 1


@quick
@given(st.lists(st.tuples(slices(40), slices(30)), max_size=8))
def test_reading_once_gives_the_same_pixels(reads):
    truth = np.arange(40 * 30 * 2).reshape(40, 30, 2)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("GRID", 4), ("REACH", 5), ("MOST_BYTES", truth.nbytes)):
            patch.setattr(nearby, name, value)
        plane = nearby.read_once(Plane(da.from_array(truth), 0, 1, 2))
        for box in reads:
            np.testing.assert_array_equal(plane.read(*box), Plane(truth, 0, 1, 2).read(*box))


def test_a_click_on_a_slide_reads_only_its_surroundings(discs, watched):
    store = zarr.full((30_000, 30_000), 40, chunks=(512, 512), dtype="u1")
    box = np.s_[20_000:20_096, 9000:9120]
    store[box] = discs.image()
    source = watched(store)
    labels = fs.segment(source, [discs.centres[2] + (20_000, 9000)])
    assert source.read <= 1024**2
    assert isinstance(labels, zarr.Array)
    assert labels.nchunks_initialized == 1
    assert discs.ids(labels[box]) == [0, 0, 1]


@quick
@given(basic_indices(SHAPE, allow_newaxis=True), st.tuples(*[st.integers(1, 9)] * 3))
def test_tiles_take_any_basic_index_and_survive_packing(index, chunks):
    sparse, truth = tiles.Tiles(SHAPE, np.int32, chunks=chunks), np.zeros(SHAPE, np.int32)
    sparse[index] = truth[index] = np.random.default_rng(0).integers(0, 9, np.shape(truth[index]))
    np.testing.assert_array_equal(sparse[index], truth[index], strict=True)
    for highest in None, sparse.highest:
        again = tiles.Tiles(SHAPE, np.int32, chunks=chunks)
        again.add_packed(sparse.packed().items(), highest)
        np.testing.assert_array_equal(again, truth)
        assert again.highest == truth.max()


@pytest.mark.parametrize("most", [2, 8, 12, 4096])
@pytest.mark.parametrize("kind", [np.asarray, da.from_array, tiles.Tiles.of, partial(zarr.array, chunks=(2, 5, 7))])
def test_a_walk_gives_the_tiles_that_hold_something_in_order(monkeypatch, kind, most):
    monkeypatch.setattr(tiles, "MOST_READ", most)
    monkeypatch.setattr(tiles, "CHUNK", 4)
    truth = (np.random.default_rng(0).random(SHAPE) < 0.03).astype(np.uint8)
    found = list(tiles.filled_tiles(kind(truth)))
    assert [box for box, _ in found] == [box for box in tiles.regions(SHAPE, (1, 4, 4)) if truth[box].any()]
    assert all(np.array_equal(tile, truth[box]) for box, tile in found)
