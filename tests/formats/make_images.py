"""How v1-images.ecl was written, by release 0.1.0. No later release may write it again."""

import json
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
sys.path.insert(0, str(FOLDER.parent / "support"))

from textures import mixture, textures  # noqa: E402

from edge_cl import Learner  # noqa: E402
from edge_cl.export import default_extractor  # noqa: E402

CLASSES = 12

if __name__ == "__main__":
    path = FOLDER / "v1-images.ecl"
    learner = Learner.create(
        path,
        default_extractor("fast"),
        budget="40KiB",
        max_classes=CLASSES,
        region=(0.1, 0, 0.9, 1),
        copy_extractor=False,
    )
    for kind in range(CLASSES):  # The longest labels fill the budget, so that classes get packed.
        learner.learn_class(textures(kind, range(20)), f"{kind:064}")
    for kind in range(CLASSES):
        learner.rename(f"{kind:064}", f"texture {kind}")
    taught = [[kind] for kind in range(CLASSES)]
    with path.with_suffix(".jsonl").open("w") as answers:
        for kinds in [*taught, [12], [13], [14], [0, 1], [2, 7], [3, 8], [4, 9]]:
            for number in (100, 101):
                answer = learner.predict(mixture(kinds, number))
                line = {"kinds": kinds, "number": number, **answer.to_dict()}
                print(json.dumps(line | {"top": dict(answer.top(3))}), file=answers)
