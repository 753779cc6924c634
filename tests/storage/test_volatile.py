"""Roots overlaid on RAM, from the mount tables of systems that have one and that do not."""

import os

import pytest
from helpers import picture_folders, probes, taught
from storage_calls import CALLS, Scene, files_in

from edge_cl import Learner, VolatileStorage
from edge_cl.cli import main
from edge_cl.storage import durable

OVERLAYROOT = """\
/dev/mmcblk0p2 /media/root-ro ext4 ro,relatime 0 0
tmpfs-root /media/root-rw tmpfs rw,relatime 0 0
overlayroot / overlay rw,lowerdir=/media/root-ro,upperdir=/media/root-rw/overlay,workdir=/w 0 0
"""
HIDDEN_UPPER = "overlay / overlay rw,lowerdir=/lower,upperdir=/upper/data,workdir=/upper/work 0 0\n"
DISK = "/dev/mmcblk0p2 / ext4 rw,noatime 0 0\n"
# Blocks and inodes, as the overlay reports them.
OF_TMPFS, OF_DISK = (116_000, 116_000), (7_600_000, 1_900_000)


@pytest.fixture
def mount(tmp_path_factory, monkeypatch):
    def mount(table, sizes=OF_DISK):
        file = tmp_path_factory.mktemp("proc") / "mounts"
        file.write_text(table)
        blocks, inodes = sizes
        status = os.statvfs_result((4096, 4096, blocks, 9, 9, inodes, 9, 9, 0, 255))
        monkeypatch.setattr(durable, "MOUNT_TABLE", file)
        monkeypatch.setattr(os, "statvfs", lambda _: status)

    return mount


@pytest.mark.parametrize(
    ("table", "sizes"),
    [
        (OVERLAYROOT, OF_DISK),
        (DISK + OVERLAYROOT, OF_DISK),
        (OVERLAYROOT.replace("root-rw", r"root\040rw"), OF_DISK),
        (OVERLAYROOT.replace("tmpfs-root", "/dev/zram0").replace("tmpfs", "ext4"), OF_DISK),
        (HIDDEN_UPPER, OF_TMPFS),
        ("rootfs / rootfs rw 0 0\n", OF_TMPFS),
    ],
    ids=["overlayroot", "over a disk", "space", "zram", "hidden upper layer", "initramfs"],
)
def test_writes_that_would_vanish_are_refused(path, mount, table, sizes):
    mount(table, sizes)
    with pytest.raises(VolatileStorage, match=r"lost at reboot.*recurse=0.*allow_volatile"):
        taught(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    "table",
    [
        DISK,
        HIDDEN_UPPER,
        OVERLAYROOT.replace("tmpfs-root", "/dev/sda1").replace("tmpfs", "ext4"),
        OVERLAYROOT + "/dev/mmcblk0p3 {folder} ext4 rw 0 0\n",
        DISK + "tmpfs {folder} tmpfs rw 0 0\n",
    ],
    ids=["disk", "container", "overlay on a disk", "data partition", "chosen tmpfs"],
)
def test_other_folders_are_accepted(path, mount, table):
    mount(table.format(folder=path.parent.resolve()))
    taught(path)
    assert Learner.open(path).labels == ["c0", "c1", "c2"]


def test_a_link_to_a_data_partition_is_accepted(tmp_path, path, mount):
    (data := tmp_path.resolve() / "data").mkdir()
    mount(OVERLAYROOT + f"/dev/mmcblk0p3 {data} ext4 rw 0 0\n")
    path.symlink_to(data / "real.ecl")
    assert taught(path).labels == Learner.open(data / "real.ecl").labels
    with pytest.raises(VolatileStorage):
        taught(tmp_path / "data-2.ecl")


@pytest.mark.parametrize("name", CALLS)
def test_every_change_is_refused_until_the_caller_opts_in(tmp_path, tiny, mount, name):
    scene = Scene.of(name, tmp_path, tiny)
    mount(OVERLAYROOT)
    with pytest.raises(VolatileStorage):
        scene.run(scene.reset())
    assert files_in(tmp_path) == scene.old
    if name == "create":
        Learner.create(scene.target, tiny, allow_volatile=True)
    elif name == "migrate":
        scene.call(scene.open(), tmp_path, allow_volatile=True)
    else:
        scene.run(scene.open(allow_volatile=True))
    assert files_in(tmp_path) == scene.new


def test_predicting_and_learning_in_memory_need_no_opt_in(path, mount):
    taught(path)
    mount(OVERLAYROOT)
    assert Learner.open(path).predict_many(probes()) == taught().predict_many(probes())


def test_bench_needs_no_opt_in_for_its_scratch_copy(path, mount):
    taught(path)
    mount(OVERLAYROOT)
    assert main(["bench", str(path)]) == 0


def test_the_command_line_opts_in_with_a_flag(tmp_path, path, tiny, mount, capsys):
    mount(OVERLAYROOT)
    train = picture_folders(tmp_path / "train", ["bolt", "nut"])
    for command in (["learn", path, train, "--extractor", tiny.path], ["forget", path, "nut"]):
        assert main([*map(str, command)]) == 1
        assert "--allow-volatile" in capsys.readouterr().err
        assert main([*map(str, command), "--allow-volatile"]) == 0
    assert Learner.open(path).labels == ["bolt"]
