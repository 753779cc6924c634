"""Lets the tests of RAM find the libraries as they are after a boot.

Linux may cache a newly installed file in large pieces, and then counts about 20 MB more of the
libraries as resident. They can be dropped only before a process maps them, so this runs first.
"""

import os
import sys
import sysconfig
from pathlib import Path

if sys.platform == "linux":
    for package in ("numpy", "numpy.libs", "onnxruntime", "PIL", "pillow.libs"):
        for library in Path(sysconfig.get_path("platlib"), package).rglob("*.so*"):
            with library.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
