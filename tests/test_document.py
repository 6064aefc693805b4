"""The document, without a viewer: its history, its jobs and its file."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_fixseg as fs
from napari_fixseg.document import storage
from napari_fixseg.document.editing import Click, click, paint, set_points
from napari_fixseg.document.exchange import read_labels, write_labels
from napari_fixseg.document.records_file import pack
from napari_fixseg.document.recovery import Keeper, abandoned
from napari_fixseg.document.segmentation import Origin
from napari_fixseg.document.segmenting import SegmentJob, edge_map
from napari_fixseg.document.stacks import PropagateJob, RefineJob, tracks
from napari_fixseg.document.state import Document
from napari_fixseg.io.picture import Picture
from napari_fixseg.samples import nuclei_movie

DATA = Path(__file__).with_name("data")


def document_on(data, axes="TYX", **options):
    return Document(Picture((data,), axes, (1.0,) * len(axes), (None,) * len(axes), "cells"), **options)


def outline(document, *points):
    for point in points:
        click(document, point)
    return SegmentJob(document)().labels


def fill(document, labels, frame, label, value):
    paint(document, labels, (frame, *np.nonzero(labels.data[frame] == label)), value)


def state(document):
    """All that a project holds of the work, in a form that can be compared."""
    own = [
        (np.asarray(one.data, np.int32).tobytes(), {name: array.tolist() for name, array in pack(one).items()})
        for one in document.segmentations
        if one.records or np.any(one.data)
    ]
    points = document.points
    return own, points.coordinates.tolist(), points.ids.tolist(), document.settings, document.threshold


@pytest.fixture(scope="module")
def nuclei():
    """Nucleus 1, at (48, 48) here, divides on frame 6."""
    return tuple(stack[6:20, 80:190, 80:240] for stack in nuclei_movie())


def test_a_daughter_never_takes_the_id_of_an_undone_outline():
    document = document_on(nuclei_movie()[0][:16])
    labels = outline(document, (0, 128, 128))
    outline(document, (0, 52, 52))
    document.history.undo()
    PropagateJob(document, labels)()
    second = SegmentJob(document)().labels.data[0] == 2
    PropagateJob(document, labels)()
    assert second[52, 52]
    assert np.array_equal(labels.data[0] == 2, second)
    assert labels.parents == {3: 1, 4: 1}


def test_an_erased_object_stays_erased(discs):
    document = document_on(discs.movie())
    labels = outline(document, (0, *discs.centres[0]), (0, *discs.centres[1]))
    PropagateJob(document, labels)()
    fill(document, labels, 0, 1, 0)
    PropagateJob(document, labels)()
    outline(document, (3, *discs.centres[2]))
    assert not (labels.data == 1).any()
    assert discs.ids(labels.data[3], 3) == [0, 2, 3]


def test_taking_back_a_division_keeps_the_other_cell(nuclei):
    document = document_on(nuclei[0])
    labels = outline(document, (0, 48, 48))
    PropagateJob(document, labels)()
    assert labels.parents == {2: 1, 3: 1}
    other = labels.data[10] == 3
    fill(document, labels, 10, 2, 1)
    PropagateJob(document, labels)()
    assert np.array_equal(labels.data[10] == 3, other)
    assert [np.unique(plane).tolist() for plane in labels.data[10:]] == [[0, 1, 3]] * 4
    assert not labels.parents


def test_refining_keeps_the_lineage_the_keyframes_and_the_other_planes(nuclei):
    document = document_on(np.stack([nuclei[0]] * 2, 1), "TZYX")
    labels = outline(document, (0, 0, 48, 48), (2, 1, 48, 48))
    PropagateJob(document, labels, [(0, 0)])()
    refined = RefineJob(document, labels, [(0, 0)])().result
    columns = ["frame", "label", "keyframe", "parent"]
    assert tracks(refined).table[columns].equals(tracks(labels).table[columns])
    assert (tracks(refined).table.keyframe.sum(), refined.parents) == (1, {3: 1, 4: 1})
    assert np.array_equal(refined.data[:, 1], labels.data[:, 1])
    assert refined.data[2, 1].any()
    document.history.undo()
    assert document.segmentations == [labels]


def test_daughters_on_two_planes_get_ids_of_their_own(nuclei):
    document = document_on(np.stack([nuclei[0]] * 2, 1), "TZYX")
    labels = outline(document, (0, 0, 48, 48), (0, 1, 48, 48))
    PropagateJob(document, labels)()
    assert labels.parents == {3: 1, 4: 1, 5: 2, 6: 2}
    assert [np.unique(plane).tolist() for plane in labels.data[-1]] == [[0, 3, 4], [0, 5, 6]]
    assert not PropagateJob(document, labels)().planes


def test_exported_labels_come_back_with_their_lineage(nuclei, tmp_path):
    document = document_on(nuclei[0])
    PropagateJob(document, labels := outline(document, (0, 48, 48)))()
    write_labels(labels, tmp_path / "cells.ome.tif")
    again = read_labels(document_on(nuclei[0]), tmp_path / "cells.ome.tif")
    assert again.parents == {2: 1, 3: 1}
    assert tracks(again).table.equals(tracks(labels).table)


def test_frames_that_were_replaced_are_computed_again(discs):
    movie = discs.movie()
    first = fs.propagate(movie, discs.keyframe())
    movie[3:] = np.roll(movie[3:], 5, 1)
    again = fs.propagate(movie, first)
    assert discs.ids(np.roll(again.labels[5], -5, 0), 5) == [1, 2, 3]
    assert discs.ids(np.roll(first.labels[5], -5, 0), 5) != [1, 2, 3]


def test_a_job_reads_the_labels_as_they_were_and_leaves_what_was_painted_since(discs):
    document = document_on(discs.movie())
    labels = outline(document, (0, *discs.centres[0]))
    job, before = PropagateJob(document, labels), labels.data.copy()
    paint(document, labels, (4, *np.mgrid[20:28, 24:30]), 9)
    assert np.array_equal(job.before.data[:], before)
    assert np.array_equal(job.before.data[::2, 1::3, 2::5], before[::2, 1::3, 2::5])
    assert np.array_equal(job.before.copy_of_labels(), before)
    job()
    assert (labels.data[4, 24, 26], labels.data[4, 24, 35]) == (9, 1)
    assert tracks(labels).table.query("keyframe").label.tolist() == [1, 9]


def test_an_undo_during_a_run_ends_it(discs):
    document = document_on(discs.movie())
    job = PropagateJob(document, outline(document, (0, *discs.centres[0])))
    job.run()
    document.history.undo()
    with pytest.raises(ValueError, match="nothing was written"):
        job.apply()
    assert not job.labels.data.any()


def test_a_click_and_its_outline_are_one_action_though_the_next_click_came_between(discs):
    document, jobs = document_on(discs.image(), "YX"), []
    for at in discs.centres[:2]:
        click(document, at)
        jobs.append(SegmentJob(document, edited=document.points[-1:], join=document.history.last))
    assert [job().count for job in jobs] == [1, 1]
    assert edge_map(document)[28, 88:96].max() > 0.5
    document.history.undo()
    assert (discs.ids(document.labels.data), document.points.ids.tolist()) == ([1, 0, 0], [1])
    assert not edge_map(document)[28, 88:96].any()


def test_only_the_chosen_channels_are_used(discs):
    data = np.stack([discs.picture(discs.mask(0)), discs.picture(np.hypot(*np.indices(discs.shape) - 24) < 20)])
    document, areas = document_on(data, "CYX"), []
    click(document, discs.centres[0])
    for channel in (0, 1):
        document.configure(channels=[channel])
        areas.append(np.count_nonzero(SegmentJob(document)().labels.data))
    assert areas == pytest.approx([np.pi * 12**2, np.pi * 20**2], rel=0.1)
    with pytest.raises(ValueError, match="some of 0 to 1"):
        document.configure(channels=[2])


def test_a_saved_project_is_never_lost_unasked(discs, tmp_path):
    document, path = document_on(discs.image(), "YX"), tmp_path / "work.fixseg"
    labels = outline(document, discs.centres[0])
    assert document.unsaved
    storage.save(document, path)
    assert not document.unsaved

    other = storage.open_project(path)[0]
    outline(other, discs.centres[1])
    storage.save(other, path)
    with pytest.raises(storage.Conflict, match="changed by someone else"):
        storage.save(document, path)
    storage.save(document, path, overwrite=True)
    document.remove(labels)
    with pytest.raises(storage.Conflict, match="holds the labels 'cells labels'"):
        storage.save(document, path)
    storage.save(document, path, overwrite=True)
    kept = [storage.open_project(tmp_path / f"work (earlier {n}).fixseg")[0].labels.data for n in (1, 2)]
    assert [discs.ids(one) for one in kept] == [[1, 2, 0], [1, 0, 0]]

    path.chmod(0o444)
    with pytest.raises(ValueError, match="write-protected"):
        storage.save(document, path, overwrite=True)


def test_a_released_project_opens_whole(tmp_path):
    document = storage.open_project(DATA / "version1.fixseg")[0]
    for _ in range(2):  # and the same once it is saved in today's format
        labels = document.labels
        assert [one.name for one in document.segmentations] == ["discs labels", "notes"]
        assert (document.points.ids.tolist(), document.edges, document.settings.smoothness) == (
            [3, 7, 0, -1],
            "step",
            500,
        )
        assert [np.count_nonzero(labels.data == label) for label in (3, 7)] == [1000, 996]
        assert tracks(labels).table.keyframe.tolist() == [True] * 2 + [False] * 6
        assert tracks(labels).table.confidence[2] == pytest.approx(0.895473, abs=1e-6)
        assert labels.records[0,][3].cut.added.area == 4  # a brush stroke
        assert edge_map(document)[0].max() > 0.5
        document = storage.open_project(storage.save(document, tmp_path / "again").path)[0]


@pytest.mark.parametrize("in_a_file", [False, True])
def test_work_is_found_again_after_a_kill(discs, tmp_path, in_a_file):
    tifffile.imwrite(tmp_path / "a.tif", discs.image())
    code = f"""
import os, sys, numpy as np
from napari_fixseg.document import editing, recovery, storage
document = storage.open_image(sys.argv[1])
document.link = document.link if {in_a_file} else None
editing.paint(document, document.attach(document.new_labels()), ([5], [6]), 7)
keeper = recovery.Keeper(document)
keeper.write(keeper.snapshot())
assert not recovery.abandoned()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.tif"]).returncode not in (0, 1)
    (found,) = abandoned()
    document = found.recover()[0]
    assert (found.name, document.labels.data[5, 6], document.unsaved) == ("a", 7, True)
    assert np.array_equal(document.layout.data[:], discs.image())
    assert os.listdir(tmp_path) == ["a.tif"]
    found.discard()
    assert not abandoned()


class Walk:
    """Random actions. `painted` is what the brush has put, which only the user may take away."""

    def __init__(self, discs, seed):
        self.discs, self.random, self.document = discs, random.Random(seed), document_on(discs.movie(4))
        self.labels = outline(self.document, (0, *discs.centres[0]))
        self.painted, self.job = np.zeros_like(self.labels.data), None

    def place(self, spread):
        centre = self.random.choice(self.discs.centres)
        return self.random.randrange(4), *(int(at) + self.random.randint(-spread, spread) for at in centre)

    def paint(self):
        (frame, row, col), side = self.place(12), self.random.choice([1, 3, 10])
        label = self.random.choice([0, 1, 2, 30])
        box = frame, slice(row - side, row + side), slice(col - side, col + side)
        self.document.history.settle()
        self.painted[box][self.labels.data[box] != label] = label
        paint(self.document, self.labels, (frame, *np.mgrid[box[1:]]), label)
        if (self.document.points.ids[self.document.points_on(box[:1], box[1:])] < 0).any():  # a click that may split it
            self.painted[frame][self.painted[frame] == label] = 0

    def click(self):
        kind, at = self.random.choices(list(Click), [5, 2, 2, 1])[0], self.place(10)
        under = self.labels.data[at]
        if (kind is not Click.REMOVE or under) and at not in map(tuple, self.document.points.coordinates):
            if kind is not Click.SAME:  # these ask for the object to be cut afresh, or to go
                self.painted[at[0]][self.painted[at[0]] == under] = 0
            click(self.document, at, kind)

    def delete_point(self):
        if count := len(points := self.document.points):
            set_points(self.document, points[np.arange(count) != self.random.randrange(count)], erase=True)

    def configure(self):
        self.document.configure(settings=fs.CutSettings(passes=self.random.randrange(3)))

    def start(self):
        self.end()
        self.job = self.random.choice([SegmentJob, SegmentJob, PropagateJob])(self.document, self.labels)

    def end(self):
        job, self.job = self.job, None
        if job:
            try:
                job.run()
            except ValueError as error:
                assert "no keyframe" in str(error)  # noqa: PT017
                return
            next(job.steps(), None)  # whatever comes next has to complete it

    def refine(self):
        if self.labels.data.any() and len(self.document.segmentations) < 2:
            RefineJob(self.document, self.labels, frames=range(4))()


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("FIXSEG_SEEDS", "0-4").split("-"))))
def test_a_random_walk_can_be_undone_redone_saved_and_recovered(discs, seed, tmp_path):
    walk = Walk(discs, seed)
    document, labels, history = walk.document, walk.labels, walk.document.history
    weights = {"paint": 6, "click": 7, "delete_point": 2, "configure": 1, "start": 5, "end": 4, "refine": 0.3}
    for name in walk.random.choices(list(weights), list(weights.values()), k=50):
        getattr(walk, name)()
        assert np.array_equal(labels.data[walk.painted != 0], walk.painted[walk.painted != 0]), name
    history.settle()
    for index, records in labels.records.items():  # nothing had to be worked out from the pixels
        masks = labels.masks(index)
        for label, record in records.items():
            assert record.origin is Origin.USER or record.checksum == (masks[label].checksum if label in masks else 0)

    end, keeper = state(document), Keeper(document)
    assert state(storage.open_project(storage.save(document, tmp_path / "walk").path)[0]) == end
    keeper.write(keeper.snapshot())
    assert state(storage.open_project(keeper.folder / "work.fixseg")[0]) == end
    while history.undo():
        pass
    assert state(document) == state(document_on(discs.movie(4)))
    while history.redo():
        pass
    assert state(document) == end
