"""Power cuts, kills, errors and Ctrl-C, in every call that changes a model."""

import errno
import multiprocessing
import os
import random
import resource
import stat
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from storage_calls import CALLS, MODEL, Scene, files_in, lay_out
from storage_faults import Disk, at_file_operations

from edge_cl import Extractor, StorageError
from edge_cl.model.file_format import encode

KILLS = int(os.environ.get("EDGE_CL_KILLS", 10))  # for each call


@pytest.fixture(scope="module")
def extractor(tiny):
    return Extractor.load(tiny.path, threads=1)  # Threads do not survive a fork.


@pytest.fixture(params=CALLS)
def scene(request, tmp_path, extractor):
    return Scene.of(request.param, tmp_path, extractor)


def cut_everywhere(scene, monkeypatch, is_honoured=lambda descriptor: True):
    learner, states, points = scene.reset(), set(), 0

    def cut(*_):
        nonlocal points
        points += 1
        states.update((state, False) for state in disk.after_a_cut())

    def fsync(descriptor, real=os.fsync):
        real(descriptor)
        if is_honoured(descriptor):
            disk.synced(descriptor)

    with closing(disk := Disk(scene.folder)), monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with at_file_operations(cut):
            scene.run(learner)
        states.update((state, True) for state in disk.after_a_cut())

    outcomes = Counter()
    for state, returned in states:
        lay_out(scene.folder, dict(state))
        outcomes[scene.outcome_after_crash(returned)] += 1
    return points + 1, outcomes


def test_a_power_cut_leaves_the_old_model_or_the_new(scene, monkeypatch):
    points, outcomes = cut_everywhere(scene, monkeypatch)
    print(f"cut points {points}, disk states: old {outcomes['old']}, new {outcomes['new']}")
    assert outcomes["old"] > 10
    assert outcomes["new"]


@pytest.mark.parametrize("is_ignored", [stat.S_ISREG, stat.S_ISDIR], ids=["file", "folder"])
@pytest.mark.parametrize("scene", ["create", "forget"], indirect=True)
def test_the_power_cuts_notice_a_missing_sync(scene, monkeypatch, is_ignored):
    with pytest.raises(AssertionError, match=r"was undone|neither old nor new|not whole"):
        cut_everywhere(scene, monkeypatch, lambda fd: not is_ignored(os.fstat(fd).st_mode))


def test_a_killed_process_leaves_the_old_model_or_the_new(scene):
    fork, chance, outcomes = multiprocessing.get_context("fork"), random.Random(0), Counter()

    def work(learner, pipe):
        pipe.send(start := time.perf_counter())
        scene.run(learner)
        pipe.send(time.perf_counter() - start)
        time.sleep(60)

    def killed(wait):
        ours, theirs = fork.Pipe(duplex=False)
        child = fork.Process(target=work, args=(scene.reset(), theirs))
        child.start()
        ours.recv()
        wait(ours)
        child.kill()
        child.join()
        assert child.exitcode == -9
        return ours.recv() if ours.poll() else None

    duration_s = killed(lambda pipe: pipe.poll(60))
    assert scene.outcome_after_crash(returned=True) == "new"
    for _ in range(KILLS):
        returned = killed(lambda _: time.sleep(duration_s * chance.random() ** 0.5)) is not None
        outcomes["mid-write"] += bool(files_in(scene.folder).keys() - scene.new.keys())
        outcomes[scene.outcome_after_crash(returned)] += 1
    print(f"kills: old {outcomes['old']}, new {outcomes['new']}, mid-write {outcomes['mid-write']}")


def operations_of(scene):
    learner, operations = scene.reset(), []
    with at_file_operations(lambda *operation: operations.append(operation)):
        scene.run(learner)
    return operations


def raising_at(position, error):
    visits = iter(range(10**6))

    def visit(*_):
        if next(visits) == position:
            raise error

    return at_file_operations(visit)


def assert_memory_is_the_file(scene, learner):
    assert encode(learner._store.model) == (scene.folder / MODEL).read_bytes()


def test_ctrl_c_changes_nothing_until_the_last_sync_has_ended(scene):
    operations = operations_of(scene)
    saved = max(n for n, operation in enumerate(operations) if operation == ("fsync", True))
    for position in range(saved + 1):
        learner = scene.reset()
        with pytest.raises(KeyboardInterrupt), raising_at(position, KeyboardInterrupt):
            scene.run(learner)
        assert files_in(scene.folder) == scene.old, operations[position]
        assert_memory_is_the_file(scene, learner)
    scene.run(learner)
    assert files_in(scene.folder) == scene.new
    print(f"interrupts {saved + 1}")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EIO], ids=errno.errorcode.get)
def test_a_refused_write_changes_nothing(scene, code):
    operations = operations_of(scene)
    writes = [("write", False), ("flush", False), ("fsync", False), ("replace", False)]
    # A file is made by the last open before its write.
    positions = {n for n, operation in enumerate(operations) if operation in writes}
    positions |= {
        max(n for n in range(position) if operations[n] == ("open", False))
        for position in positions
        if operations[position] == ("write", False)
    }
    assert len(positions) >= 6
    for position in positions:
        learner, error = scene.reset(), OSError(code, os.strerror(code))
        with pytest.raises(StorageError, match=error.strerror), raising_at(position, error):
            scene.run(learner)
        assert files_in(scene.folder) == scene.old, operations[position]
        assert_memory_is_the_file(scene, learner)
    print(f"refused writes {len(positions)}")


@contextmanager
def files_limited_to(size_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_write_that_the_kernel_cuts_short_changes_nothing(scene):
    learner = scene.reset()
    with pytest.raises(StorageError, match="too large"), files_limited_to(100):
        scene.run(learner)
    assert files_in(scene.folder) == scene.old
    assert_memory_is_the_file(scene, learner)
    scene.run(learner)
    assert files_in(scene.folder) == scene.new


@pytest.mark.parametrize("scene", ["forget"], indirect=True)
def test_memory_follows_the_file_when_a_dying_disk_prevents_the_undo(scene, monkeypatch):
    learner, syncs = scene.reset(), iter([os.fsync])

    def dead(_):
        raise OSError(errno.EIO, "dead")

    monkeypatch.setattr(os, "fsync", lambda descriptor: next(syncs, dead)(descriptor))
    with pytest.raises(StorageError):
        scene.run(learner)
    assert scene.target.read_bytes() == scene.new[scene.target]
    assert_memory_is_the_file(scene, learner)
