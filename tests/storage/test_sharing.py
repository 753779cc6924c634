"""Permissions, links, several writers, and readers beside them."""

import errno
import multiprocessing
import os
import stat
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import DIM, accuracy, cluster, probes, taught

import edge_cl
from edge_cl import Extractor, Learner
from edge_cl.model.state import DistanceStats
from edge_cl.storage import store
from edge_cl.storage.durable import writing

FORK = multiprocessing.get_context("fork")
NOBODY = 65534
HANG_S = 60


@contextmanager
def without_privileges():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def public_path():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder, "model.ecl")


@pytest.mark.parametrize("error", [RuntimeError, OSError, KeyboardInterrupt])
@pytest.mark.parametrize("call", ["new", "c0", "unlabeled"])
def test_an_iterator_that_raises_halfway_changes_nothing(path, error, call):
    learner = taught(path)
    before = path.read_bytes(), learner.predict_many(probes())

    def camera():
        yield from cluster(0, 700, seed=1)
        raise error("unplugged")

    with pytest.raises(error, match=r"^unplugged$"):
        if call == "unlabeled":
            learner.learn_unlabeled(camera())
        else:
            learner.learn_class(camera(), call)
    assert (path.read_bytes(), learner.predict_many(probes())) == before


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o555, 0o666), (0o777, 0o444)])
def test_a_protected_model_predicts_and_is_not_changed(public_path, folder_mode, file_mode):
    expected, before = taught(public_path).predict_many(probes()), public_path.read_bytes()
    public_path.chmod(file_mode)
    public_path.parent.chmod(folder_mode)
    with without_privileges():
        learner = Learner.open(public_path)
        with pytest.raises(edge_cl.StorageError, match=r"model\.ecl.*Permission denied"):
            learner.learn_class(cluster(5, 9), "new")
        assert learner.predict_many(probes()) == expected
    assert (public_path.read_bytes(), list(public_path.parent.iterdir())) == (before, [public_path])


def test_a_read_only_file_system_is_refused_before_any_image_is_read(path, monkeypatch):
    expected, images = taught(path).predict_many(probes()), iter(cluster(5, 9))
    sizes = os.statvfs(path)
    monkeypatch.setattr(
        os, "statvfs", lambda _: os.statvfs_result((*sizes[:8], os.ST_RDONLY, sizes[9]))
    )
    learner = Learner.open(path)
    with pytest.raises(
        edge_cl.StorageError, match=r"Read-only file system.*ReadWritePaths="
    ) as refusal:
        learner.learn_class(images, "new")
    assert (refusal.value.errno, len(list(images))) == (errno.EROFS, 9)
    assert learner.predict_many(probes()) == expected


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_saving_keeps_the_mode_and_the_owner(path, mode):
    learner = taught(path)
    owner = (os.geteuid() or NOBODY, os.getegid() if os.geteuid() else NOBODY)
    os.chown(path, *owner)
    path.chmod(mode)
    os.utime(path, (0, 0))
    learner.forget("c0")
    status = path.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (mode, *owner)
    assert status.st_mtime > 0  # Backup programs go by it.


def test_saving_works_where_owners_modes_and_folder_syncs_do_not_exist(path, monkeypatch):
    learner = taught(path)

    def refuse(*_, **__):
        raise OSError(errno.EPERM, "as on FAT")

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "as on a share")

    for name, stand_in in (("chown", refuse), ("chmod", refuse), ("fsync", fsync)):
        monkeypatch.setattr(os, name, stand_in)
    learner.forget("c0")
    assert Learner.open(path).labels == ["c1", "c2"]


def test_saving_follows_a_link(tmp_path, path):
    (tmp_path / "data").mkdir()
    path.symlink_to("data/real.ecl")
    taught(path).forget("c0")
    assert path.is_symlink()
    assert Learner.open(tmp_path / "data/real.ecl").labels == ["c1", "c2"]


def test_paths_that_cannot_hold_a_model_are_named(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    for name in ("loop", "pipe", ".", "absent/model.ecl", "x" * 300):
        for call in (Learner.open, lambda path: Learner.create(path, Extractor.vectors(DIM))):
            with pytest.raises(edge_cl.StorageError, match=tmp_path.name):
                call(tmp_path / name)


def test_only_leftovers_are_cleared_and_only_by_a_writer(tmp_path, path):
    learner = taught(path)
    leftovers = [tmp_path / f".{name}.edge-cl-tmp" for name in ("model.ecl", "gone.onnx")]
    (tmp_path / ".notes.tmp").touch()
    for clear in (lambda: Learner.open(path), lambda: learner.forget("c0")):
        for leftover in leftovers:
            leftover.touch()
        Learner.open(path, read_only=True)
        assert all(map(Path.exists, leftovers))
        clear()
        assert sorted(file.name for file in tmp_path.iterdir()) == [".notes.tmp", "model.ecl"]


@pytest.mark.parametrize("worker", [FORK.Process, threading.Thread])
def test_writers_keep_each_others_classes(path, worker):
    taught(path, classes=0, budget="16KiB", max_classes=24)
    start = FORK.Barrier(4)

    def teach(kinds):
        learner = Learner.open(path)
        start.wait()
        for kind in kinds:
            learner.learn_class(cluster(kind, 20), f"c{kind}")

    workers = [worker(target=teach, args=(range(first, 24, 4),)) for first in range(4)]
    for each in workers:
        each.start()
    reader, counts = Learner.open(path, read_only=True), []
    while any(each.is_alive() for each in workers):
        counts.append(len(reader.snapshot().classes))
    assert counts == sorted(counts)
    learner = Learner.open(path)
    assert sorted(learner.class_ids.values()) == list(range(24))
    assert accuracy(learner, probes(24), [f"c{row // 4}" for row in range(96)]) == 100


def test_threads_may_share_a_learner(path):
    learner = taught(path, classes=1)

    def work(kind):
        learner.learn_class(cluster(kind, 20), f"c{kind}")
        assert f"c{kind}" in learner.snapshot().labels
        return learner.predict(cluster(kind, 1, seed=1)[0]).nearest

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 17))) == [f"c{kind}" for kind in range(1, 17)]
    assert len(Learner.open(path).labels) == 17


def test_an_open_lesson_builds_on_what_was_saved_meanwhile(path):
    first, second = taught(path, max_classes=5), Learner.open(path)
    lessons = [first.lesson("slow"), first.lesson("too late")]
    for lesson in lessons:
        lesson.extend(cluster(4, 9))
    second.learn_class(cluster(5, 9), "quick")
    lessons[0].commit()
    with pytest.raises(edge_cl.BudgetExceeded):
        lessons[1].commit()
    assert Learner.open(path).labels == ["c0", "c1", "c2", "quick", "slow"]


def test_a_held_lock_stops_no_reader_and_dies_with_its_process(path):
    learner, locked = taught(path), FORK.Event()

    def hold():
        with writing(path):
            locked.set()
            threading.Event().wait()

    def read():
        readers = learner, Learner.open(path), Learner.open(path, read_only=True)
        return [(len(r.snapshot().classes), r.predict(probes()[0]).nearest) for r in readers]

    holder = FORK.Process(target=hold)
    holder.start()
    with ThreadPoolExecutor(2) as pool:
        try:
            assert locked.wait(HANG_S)
            waiting = pool.submit(learner.forget, "c2")
            while not learner._store._writer.locked() and not waiting.done():
                os.sched_yield()
            assert pool.submit(read).result(HANG_S) == [(3, "c0")] * 3
            assert not waiting.done()
        finally:
            holder.kill()
        waiting.result(HANG_S)
    assert Learner.open(path).labels == ["c0", "c1"]


def test_a_process_forked_during_a_save_does_not_keep_the_lock(path):
    with writing(path):
        child = FORK.Process(target=threading.Event().wait)
        child.start()
    try:
        with writing(path, wait=False) as folder:
            folder.write(path, b"saved")
    finally:
        child.kill()
    assert path.read_bytes() == b"saved"


def test_refreshing_reads_the_whole_file_only_when_it_has_changed(path, monkeypatch):
    writer, reader, reads = taught(path), Learner.open(path), []
    read_bytes = store.read_bytes
    monkeypatch.setattr(store, "read_bytes", lambda p: reads.append(p) or read_bytes(p))
    writer.rename("c0", "d0")
    assert [reader.snapshot().labels[0] for _ in range(5)] == ["d0"] * 5
    assert len(reads) == 1


def test_refreshing_notices_a_twin_of_the_same_size_revision_time_and_inode(path):
    reader, twin = taught(path), path.with_name("twin.ecl")
    reader.save_copy(twin)
    reader.rename("c1", "xx")
    Learner.open(twin).rename("c1", "yy")
    before = path.stat()
    path.write_bytes(twin.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reader.snapshot().labels == ["c0", "yy", "c2"]


def test_a_file_that_was_removed_or_swapped_is_not_written_over(path):
    learner = taught(path)
    path.unlink()
    with pytest.raises(edge_cl.ModelNotFound):
        learner.forget("c0")
    taught(path, dim=8)
    with pytest.raises(edge_cl.ExtractorMismatch, match="open it again"):
        learner.forget("c0")
    assert Learner.open(path).labels == learner.labels == ["c0", "c1", "c2"]


def test_a_model_that_could_not_be_read_back_is_not_saved(path):
    learner = taught(path)
    before = path.read_bytes()
    spoiled = replace(learner.snapshot().classes[0], distances=(DistanceStats(float("nan"), 1),))
    with pytest.raises(edge_cl.EdgeCLError, match="thresholds out of range"):
        learner._store.apply(lambda model: model.with_class(spoiled))
    assert path.read_bytes() == before
