"""Folders that look like a disk, accept writes, and lose them at reboot.

A plain tmpfs such as /tmp is not one of them: whoever saves there has chosen RAM.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ..errors import VolatileStorage

MOUNT_TABLE = Path("/proc/self/mounts")


class Mount(NamedTuple):
    device: str
    point: Path
    kind: str
    options: str

    @property
    def in_ram(self) -> bool:
        return self.kind in ("tmpfs", "ramfs", "rootfs") or self.device.startswith("/dev/zram")


def refuse_volatile(path: Path) -> None:
    """`path` has its links resolved."""
    mounts = _mounts()
    if (mount := _mount_of(path, mounts)) and _loses_writes(mount, mounts):
        raise VolatileStorage(
            f"{str(path)!r} is under {str(mount.point)!r}, which keeps writes in RAM (as the "
            "Raspberry Pi's overlay mode does), so they would be lost at reboot. Keep the model "
            "on a writable partition, or accept the loss with allow_volatile=True "
            "(--allow-volatile)"
        )


def _loses_writes(mount: Mount, mounts: list[Mount]) -> bool:
    if mount.kind != "overlay":
        return mount.in_ram and mount.point == Path("/")
    if not (option := re.search(r"(?:^|,)upperdir=([^,]+)", mount.options)):
        return False  # It takes no writes at all.
    upper = _mount_of(Path(_unescaped(option[1])), mounts)
    if upper and upper.in_ram:
        return True
    # Boot scripts and containers hide the upper layer's mount, but the overlay reports its
    # sizes, and only a tmpfs has exactly one inode for each block.
    sizes = os.statvfs(mount.point)
    return sizes.f_files == sizes.f_blocks > 0


def _mount_of(path: Path, mounts: list[Mount]) -> Mount | None:
    """The deepest one; of those at one point, the last, which covers the others."""
    above = (mount for mount in reversed(mounts) if path.is_relative_to(mount.point))
    return max(above, key=lambda mount: len(mount.point.parts), default=None)


def _mounts() -> list[Mount]:
    try:
        lines = os.fsdecode(MOUNT_TABLE.read_bytes()).rstrip("\n").split("\n")
    except OSError:  # not Linux
        return []
    return [
        Mount(device, Path(_unescaped(point)), kind, options)
        for device, point, kind, options, *_ in (line.split(" ") for line in lines)
    ]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)
