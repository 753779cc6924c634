"""The limits that docs/inputs.md states."""

import struct
import subprocess
import sys

from helpers import accuracy, png_chunk, probes, taught

from edge_cl import Learner
from edge_cl.extractors.extractor import MAX_DIM
from edge_cl.model.state import MAX_CLASSES

UNDER_A_MEMORY_CAP = """
import resource, sys
import numpy as np
from edge_cl import EdgeCLError, Extractor, Learner

learner = Learner.create(None, sys.argv[1], threads=1)
learner.learn_class(np.ones((8, 8), np.uint8), "a")
vectors = Learner.create(None, Extractor.vectors(8))
with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 32 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in sys.argv[2:]:
    try:
        print("accepted", eval(call))
    except EdgeCLError as error:
        print(error)
"""


def test_what_is_over_a_limit_is_refused_in_32_mib(tiny):
    def png(side):
        header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b"x")

    refusals = {
        f"learner.predict({png(9000)})": "from 1 to 80,000,000",
        f"learner.predict({png(12000)})": "from 1 to 80,000,000",
        f"learner.predict({png(2**31 - 1)})": "at most 80,000,000",
        f"learner.predict({png(8000)})": "not enough memory",
        "learner.predict(b'P6 9000 9000 255 ')": "from 1 to 80,000,000",
        "learner.predict(np.broadcast_to(0.5, (10**5, 10**5, 3)))": "from 1 to 80,000,000",
        "learner.rename('a', '\\u0301\\u0316' * 10**6)": "the limit is 64",
        "Extractor.vectors(10**9)": "from 2 to 16,384",
        "vectors.learn_class([np.broadcast_to(0.5, 10**10)])": "has 8 values",
        "vectors.resize(max_classes=10**9)": "from 1 to 65,535",
        "vectors.resize('1000GB')": "from 0 to 1,073,741,824",
        "vectors.learn_class([1] * 8, steps=10**12)": "from 0 to 1,000,000",
    }
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP, tiny.path, *refusals]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, cause in zip(lines, refusals.values(), strict=True):
        assert cause in line


def test_the_limits_themselves_are_allowed(path):
    taught(path, 2, images=5, dim=MAX_DIM, max_classes=2).rename("c0", "é" * 32)
    assert accuracy(Learner.open(path), probes(2, MAX_DIM), ["é" * 32] * 4 + ["c1"] * 4) == 100
    assert taught(max_classes=MAX_CLASSES, budget="16MiB").labels == ["c0", "c1", "c2"]
