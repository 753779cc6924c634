"""`edge-cl demo`."""

import argparse
import tempfile
from pathlib import Path

from ..learner import Learner
from .common import Commands, Exit, add_command, progress_bar, show

CLASSES = 8
TEACHING_IMAGES = 20
TEST_IMAGES = 15
UNTAUGHT = ("hex key", "chain link", "plate")


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--extractor", metavar="FILE", type=Path, help="ONNX extractor (default: download one)"
    )


def demo(args: argparse.Namespace) -> int:
    """Teach rendered machine parts one by one, then score unseen ones. Needs no data."""
    import numpy as np

    from ..demo import PARTS, photographs
    from ..export import default_extractor

    def print_text(text: str) -> None:
        if not args.json:
            print(text, flush=True)

    print_text("These parts are rendered, not photographed, in random poses under random light.\n")
    extractor = args.extractor or default_extractor()
    rng = np.random.default_rng(0)
    parts = list(PARTS)[:CLASSES]
    with (
        tempfile.TemporaryDirectory() as folder,
        Learner.create(
            Path(folder, "parts.ecl"),
            extractor,
            budget="256KiB",
            max_classes=20,
            allow_volatile=True,
        ) as learner,
    ):
        for part in parts:
            with progress_bar(
                photographs(part, TEACHING_IMAGES, rng), TEACHING_IMAGES, part
            ) as bar:
                learner.learn_class(bar, part)
            size = learner.memory_report().file_bytes
            print_text(
                f"learned {part:<8} from {TEACHING_IMAGES} images; the model is {size:>7,} bytes"
            )

        truth = [part for part in (*parts, *UNTAUGHT) for _ in range(TEST_IMAGES)]
        unseen = (image for part in truth for image in photographs(part, 1, rng))
        with progress_bar(unseen, len(truth), "scoring") as bar:
            answers = list(zip(truth, learner.predict_many(bar), strict=True))
        report = learner.memory_report()

    taught = [(part, answer) for part, answer in answers if part in parts]
    scores = {
        "accuracy": sum(answer.nearest == part for part, answer in taught) / len(taught),
        "accepted": sum(answer.label is not None for _, answer in taught) / len(taught),
        "untaught_rejected": sum(a.label is None for part, a in answers if part in UNTAUGHT)
        / (len(answers) - len(taught)),
    }
    show(
        args,
        {"rendered": True, **scores, "report": report.to_dict()},
        f"\n{len(taught)} unseen images of these parts: {scores['accuracy']:.1%} right, "
        f"{scores['accepted']:.1%} accepted\n{len(answers) - len(taught)} images of parts never "
        f'taught: {scores["untaught_rejected"]:.1%} answered "none of these"\n\n{report}',
    )
    return Exit.DONE
