"""Teach three rendered parts, reopen the model as a board would, and recognise new pictures.

python examples/quickstart.py parts.ecl
"""

import sys

import numpy as np

from edge_cl import Learner
from edge_cl.demo import photographs
from edge_cl.export import default_extractor

path = sys.argv[1] if len(sys.argv) > 1 else "parts.ecl"
rng = np.random.default_rng(0)

with Learner.create(path, default_extractor(), budget="256KiB", max_classes=20) as learner:
    for part in ("bolt", "washer", "gear"):
        learner.learn_class(photographs(part, 20, rng), label=part)

with Learner.open(path) as learner:
    for part in ("bolt", "washer", "gear", "wrench"):
        prediction = learner.predict(next(photographs(part, 1, rng)))
        print(f"{part} -> {prediction.label}")
    print(learner.memory_report())
