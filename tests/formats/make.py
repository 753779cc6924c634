"""Writes the samples of the current format version. Those of a released version never change."""

import json
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
sys.path.insert(0, str(FOLDER.parent / "support"))

from helpers import cluster, taught  # noqa: E402

from edge_cl.model.file_format import VERSION  # noqa: E402

DIM = 20
BUDGETS = {"residual": 2100, "factorized_coupling": 2100, "independent_coupling": 2800}


def write_sample(method, budget):
    path = FOLDER / f"v{VERSION}-{method}.ecl"
    learner = taught(path, 0, dim=DIM, method=method, budget=budget, max_classes=8)
    for kind in range(8):  # The longest labels fill the budget, so that classes get packed.
        learner.learn_class(cluster(kind, 20, dim=DIM), f"{kind:064}")
    for kind, label in enumerate(["bolt", "nut", "écrou", "washer"]):
        learner.rename(f"{kind:064}", label)
    for kind in (5, 6, 7):
        learner.forget(f"{kind:064}")
    learner.set_id_range(8, 999)
    if method == "residual":  # a draft class and a fine one
        learner.learn_class(cluster(8, 20, dim=DIM), "late")
        learner.learn_class(cluster(0, 5, seed=1, dim=DIM), "bolt")
    vectors = [cluster(kind, 1, seed=99, dim=DIM)[0] for kind in (0, 1, 2, 3, 4, 8, 50)]
    vectors.append((vectors[0] + vectors[1]) / 2)
    lines = []
    for vector in vectors:
        vector = [round(float(value), 3) for value in vector]
        answer = learner.predict(vector)
        lines.append(json.dumps({"vector": vector, **answer.to_dict(), "top": dict(answer.top(9))}))
    path.with_suffix(".jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for method, budget in BUDGETS.items():
        write_sample(method, budget)
