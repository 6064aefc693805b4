import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import Watched, disc, iou, moving, noisy, only
from scipy import ndimage

import napari_fixseg as fs
from napari_fixseg.nets.guided import GuidedNet
from napari_fixseg.samples import nuclei_movie

TWO = [[(30, 25 + 3 * t) for t in range(10)], [(68, 100 - 2 * t) for t in range(10)]]


def worst(labels, truth):
    return min(iou(ours == i, true == i) for ours, true in zip(labels, truth, strict=True) for i in np.unique(true)[1:])


def frames_of(tracks, column, label=1):
    return tracks.table[tracks.table[column] & (tracks.table.label == label)].frame.tolist()


def test_labels_run_both_ways_and_keyframes_stay():
    movie, truth = moving(TWO)
    given = only(truth, 4)
    tracks = fs.propagate(movie, given)
    assert worst(tracks.labels, truth) > 0.85
    assert np.array_equal(tracks.labels[4], truth[4])
    assert np.array_equal(given, only(truth, 4))
    assert len(tracks.table) == 20
    assert frames_of(tracks, "keyframe") == [4]
    assert tracks.doubtful().empty


@pytest.mark.parametrize("radius", [10, 16])
def test_the_users_manner_of_outlining_is_kept(radius):
    movie, _ = moving(TWO[:1])
    _, drawn = moving(TWO[:1], radius=radius)
    assert iou(fs.propagate(movie, only(drawn, 0)).labels[9], drawn[9]) > 0.8


def test_between_two_keyframes_both_count():
    movie, _ = moving(TWO[:1])
    labels = only(moving(TWO[:1], radius=11)[1], 0) + only(moving(TWO[:1], radius=17)[1], 9)
    areas = fs.propagate(movie, labels).labels.sum((1, 2))
    assert areas[1] < 0.85 * areas[5] < 0.85**2 * areas[9]
    assert areas[8] > 0.8 * areas[9]


def test_an_edit_becomes_a_keyframe_and_only_its_spans_are_run_again():
    movie, truth = moving(TWO)
    first = fs.propagate(movie, only(truth, 0, 5))
    before = first.labels.copy()
    first.labels[7][disc(truth.shape[1:], TWO[0][7], 15)] = 1
    watched = Watched(movie)
    second = fs.propagate(watched, first)
    after = second.labels[:]
    assert frames_of(second, "keyframe") == [0, 5, 7]
    assert np.array_equal(after[7], first.labels[7])
    assert np.array_equal(after[:6], before[:6])
    assert np.array_equal(after == 2, before == 2)
    assert (after[8] == 1).sum() > 1.2 * (before[8] == 1).sum()
    assert sorted(index[0] for index in watched.reads if 1 <= index[0] <= 4) == [1, 2, 3, 4]  # once, for its hash

    steps = []
    third = fs.propagate(movie, second, progress=lambda *step: steps.append(step))
    assert not steps
    pd.testing.assert_frame_equal(third.table, second.table)


def test_an_erased_mask_says_absent_from_here_on():
    movie, truth = moving(TWO)
    tracks = fs.propagate(movie, only(truth, 0))
    tracks.labels[6][tracks.labels[6] == 1] = 0
    again = fs.propagate(movie, tracks)
    assert (again.labels == 1).any((1, 2)).tolist() == [True] * 6 + [False] * 4
    assert frames_of(again, "keyframe") == [0, 6]


def test_tracks_survive_being_saved_as_an_array_and_a_csv(tmp_path):
    movie, truth = moving(TWO)
    tracks = fs.propagate(movie, only(truth, 0))
    tracks.table.to_csv(tmp_path / "table.csv")
    again = fs.propagate(movie, fs.Tracks(tracks.labels.astype(np.uint16), pd.read_csv(tmp_path / "table.csv")))
    assert frames_of(again, "keyframe") == [0]
    assert np.array_equal(again.labels, tracks.labels)


def test_touching_objects_keep_their_ids():
    gaps = [20, 17, 14, 12, 11, 11, 12, 15, 18]
    movie, truth = moving([[(48, 64 + way * gap) for gap in gaps] for way in (-1, 1)])
    tracks = fs.propagate(movie, only(truth, 0))
    assert worst(tracks.labels, truth) > 0.8
    assert not tracks.parents


def test_a_stage_jump_bleaching_and_a_dropped_frame_are_survived():
    movie, truth = nuclei_movie(24, 200)
    movie, truth = movie[:8] * 0.8 ** np.arange(8)[:, None, None], truth[:8]
    for stack in (movie, truth):
        stack[3:] = np.roll(np.roll(stack[3:], 9, 1), -31, 2)
    truth *= truth <= 1
    movie[5] = 0
    tracks = fs.propagate(movie, only(truth, 0))
    assert worst(np.delete(tracks.labels, 5, 0), np.delete(truth, 5, 0)) > 0.85
    assert not tracks.labels[5].any()
    assert frames_of(tracks, "lost") == tracks.doubtful().frame.tolist() == [5]


@pytest.mark.parametrize(
    "path", [[(30, 95 + 7 * t) for t in range(10)], [(30, 40)] * 4 + [None] * 6, [(30, 40)] * 3 + [None] * 7]
)
def test_an_object_that_leaves_or_vanishes_ends_without_a_ghost(path):
    movie, truth = moving([path, TWO[1]])
    tracks = fs.propagate(movie, only(truth, 0))
    gone = ~(truth == 1).any((1, 2))
    assert not (tracks.labels[gone] == 1).any()
    assert len(frames_of(tracks, "lost")) == 1
    assert gone.argmax() - 1 <= frames_of(tracks, "lost")[0] <= gone.argmax()
    assert iou(tracks.labels == 2, truth == 2) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_vanished_object_is_not_found_again_in_its_twin(seed):
    _, truth = moving([[(30, 40)] * 3 + [None] * 7, TWO[1]])
    labels = fs.propagate(noisy(truth > 0, seed=seed), only(truth, 0) * (truth == 1)).labels
    assert labels.any((1, 2)).tolist() == [True] * 3 + [False] * 7


@pytest.fixture(scope="module")
def dividing():
    movie, truth = nuclei_movie()
    return movie[6:20, 80:190, 70:180], (truth * np.isin(truth, (1, 10, 11)))[6:20, 80:190, 70:180]


@pytest.mark.parametrize("keyframe", range(6))
def test_daughters_appear_at_the_division_with_new_ids(dividing, keyframe):
    movie, truth = dividing
    tracks = fs.propagate(movie, only(truth, keyframe))
    assert tracks.parents == {2: 1, 3: 1}
    assert [set(np.unique(plane)) for plane in tracks.labels] == [{0, 1}] * 6 + [{0, 2, 3}] * 8
    assert min(max(iou(tracks.labels == ours, truth == true) for ours in (2, 3)) for true in (10, 11)) > 0.8


def test_correcting_a_daughter_keeps_the_lineage(dividing):
    movie, truth = dividing
    tracks = fs.propagate(movie, only(truth, 0))
    tracks.labels[10][ndimage.binary_dilation(tracks.labels[10] == 2)] = 2
    again = fs.propagate(movie, tracks)
    assert again.parents == {2: 1, 3: 1}
    assert [set(np.unique(plane)) for plane in again.labels] == [{0, 1}] * 6 + [{0, 2, 3}] * 8


@pytest.mark.parametrize("frame", [9, 13])
def test_drawing_the_mother_later_takes_a_division_back(dividing, frame):
    movie, truth = dividing
    tracks = fs.propagate(movie, only(truth, 0))
    tracks.labels[frame][ndimage.binary_erosion(tracks.labels[frame])] = 1
    again = fs.propagate(movie, tracks)
    assert not again.parents
    assert [set(np.unique(plane)) for plane in again.labels] == [{0, 1}] * 14


def test_daughters_that_the_user_has_named_keep_their_names(dividing):
    movie, truth = dividing
    tracks = fs.propagate(movie, only(truth, 0, 12))
    assert tracks.parents == {10: 1, 11: 1}
    assert worst(tracks.labels, truth) > 0.7
    assert np.array_equal(fs.propagate(movie, tracks).labels, tracks.labels)


def test_along_z_a_branching_object_keeps_its_id_and_a_ball_ends(dividing):
    movie, truth = dividing
    branched = fs.propagate(movie, only(truth, 0), along_z=True).labels
    assert iou(branched == 1, truth) > 0.8
    ball = np.linalg.norm((np.indices((25, 64, 64)).T - (12, 32, 32)) * (2, 1, 1), axis=-1).T < 15
    volume = noisy(ndimage.gaussian_filter(ball.astype(float), (0.7, 0, 0)), 0.03)
    labels = np.zeros(ball.shape, int)
    labels[12] = fs.segment(volume[12], [[32, 32]])
    assert iou(fs.propagate(volume, labels, along_z=True).labels, ball) > 0.8


def test_frames_ids_and_stop_limit_a_run_and_a_rerun_completes_it():
    movie, truth = moving(TWO)
    part = fs.propagate(movie, only(truth, 0), frames=range(3, 6), ids=[2])
    assert [np.unique(plane)[1:].tolist() for plane in part.labels[:7]] == [[1, 2], [], [], [2], [2], [2], []]

    def stop(done, total):
        if done == 3:
            raise fs.Stop

    stopped = fs.propagate(movie, only(truth, 0), progress=stop)
    assert stopped.labels.any((1, 2)).tolist() == [True] * 4 + [False] * 6
    for tracks in (part, stopped):
        assert worst(fs.propagate(movie, tracks).labels, truth) > 0.85


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(0, 47), st.integers(1, 14)), max_size=5))
def test_whatever_the_user_paints_stays_and_the_table_matches_the_labels(strokes):
    movie, truth = moving([[(20, 16 + 2 * t) for t in range(5)]], (40, 48), 9)
    tracks = fs.propagate(movie, only(truth, 2))
    for frame, label, col, radius in strokes:
        before = tracks.labels.copy()
        tracks.labels[frame][disc((40, 48), (20, col), radius)] = label
        edited = tracks.labels.copy()
        if not edited[tracks.table[tracks.table.keyframe].frame].any():
            break
        tracks = fs.propagate(movie, tracks)
        if label and (edited != before).any():
            assert np.array_equal(tracks.labels[frame] == label, edited[frame] == label)
        rows = tracks.table[~tracks.table.lost]
        present = {(t, i) for t, plane in enumerate(tracks.labels) for i in np.unique(plane) if i}
        assert set(zip(rows.frame, rows.label, strict=True)) == present


def test_lazy_colour_movies_go_to_zarr(tmp_path):
    movie, truth = moving(TWO)
    colour = np.stack([movie, 0.5 * movie], 1)
    expected = fs.propagate(colour, only(truth, 0), channel_axis=1).labels
    assert worst(expected, truth) > 0.85
    lazy = fs.propagate(da.from_array(colour), only(truth, 0), channel_axis=1).labels
    assert isinstance(lazy, zarr.Array)
    out = zarr.full(truth.shape, 9, dtype="u2", store=tmp_path / "out.zarr")
    assert fs.propagate(colour, only(truth, 0), channel_axis=1, out=out).labels is out
    assert np.array_equal(out[:], expected)
    assert np.array_equal(lazy[:], expected)


@pytest.mark.parametrize("run", [fs.refine, lambda *given: fs.propagate(*given).labels])
def test_pixels_that_are_not_finite_are_outside(run):
    movie, truth = moving(TWO)
    movie[1:, :24] = np.nan
    labels = run(movie, truth if run is fs.refine else only(truth, 0))
    assert not labels[1:, :24].any()
    assert iou(labels[1:, 24:], truth[1:, 24:]) > 0.85


def test_refine_improves_masks_and_keeps_their_ids():
    movie, truth = moving(TWO)
    truth *= 1000
    rough = np.roll(truth, (3, -2), (1, 2)).astype(np.float32)
    rough[3] = 0
    rough[5, 2:4, 2:4] = 7  # on nothing at all
    refined = fs.refine(movie, rough)
    assert [set(np.unique(plane)) for plane in refined] == [set(np.unique(plane)) for plane in rough]
    assert worst(rough[6:], truth[6:]) < 0.72 < 0.85 < worst(refined[6:], truth[6:])
    assert iou(fs.refine(movie[:1], rough[:1]), truth[:1]) > 0.85


@pytest.mark.parametrize("run", [fs.propagate, fs.refine])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": np.zeros((3, 20, 20), int)}, "no keyframe|no mask"),
        ({"labels": np.ones((3, 20, 21), int)}, r"labels has shape \(3, 20, 21\)"),
        ({"labels": np.full((3, 20, 20), 0.5)}, "whole numbers"),
        ({"labels": np.full((3, 20, 20), 300)}, "cannot hold the label 300"),
        ({"stack": np.zeros((20, 20))}, "frames, rows, columns"),
        ({"frames": range(2, 9)}, "frames must be a range"),
        ({"device": "cuda:99"}, "not available"),
        ({"device": "abacus"}, "device must be"),
        ({"model": __file__}, "damaged, or not a model"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, arguments, message):
    out = np.full((3, 20, 20), 5, np.uint8)
    with pytest.raises(ValueError, match=message):
        run(**{"stack": np.zeros(out.shape), "labels": np.ones(out.shape, int), "out": out} | arguments)
    assert (out == 5).all()


def test_the_labels_cannot_be_their_own_output():
    movie, truth = moving(TWO)
    with pytest.raises(ValueError, match="array of its own"):
        fs.propagate(movie, truth, out=truth[:])


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    movie, truth = moving(TWO)
    expected, logits = fs.refine(movie, truth), GuidedNet.forward

    def cramped(net, guides):
        if len(guides) > 1:
            raise torch.OutOfMemoryError
        return logits(net, guides)

    monkeypatch.setattr(GuidedNet, "forward", cramped)
    assert iou(fs.refine(movie, truth), expected) > 0.99


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.mps.is_available()), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu():
    movie, truth = moving(TWO)
    on_gpu, on_cpu = (fs.propagate(movie, only(truth, 0), device=device).labels for device in (None, "cpu"))
    assert worst(on_gpu, on_cpu) > 0.97
