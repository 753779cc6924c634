"""`edge-cl demo`."""

import argparse
import tempfile
import time
from collections.abc import Generator
from itertools import chain, count, repeat, takewhile
from pathlib import Path

from ..arrays import Array
from ..decision import FIND_ACCEPT_RATE
from ..errors import BadArgument, Unsupported, requires_extra
from ..learner import Learner
from .common import Commands, Exit, add_command, progress_bar, show
from .service import start_logging
from .station import add_outputs, log, operate

CLASSES = 8
TEACHING_IMAGES = 20
TEST_IMAGES = 15
UNTAUGHT = ("hex key", "chain link", "plate")
BELT_TAUGHT, BELT_UNTAUGHT = ("bolt", "hex nut", "gear", "bearing"), ("wrench", "plate")


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--extractor", metavar="FILE", type=Path, help="ONNX extractor (default: download one)"
    )
    parser.add_argument(
        "--station", action="store_true", help="run a station on a rendered belt, with its page"
    )
    add_outputs(parser)


def demo(args: argparse.Namespace) -> int:
    """Teach rendered machine parts one by one, then score unseen ones. Needs no data."""
    if args.station:
        return station_demo(args)
    if args.listen or args.mqtt:
        raise BadArgument("--listen and --mqtt go with --station")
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


def station_demo(args: argparse.Namespace) -> int:
    import numpy as np

    from ..demo.belt import FPS, belt_frames
    from ..export import default_extractor

    with requires_extra("station", Unsupported):
        from ..station import Camera, Frame, Layout, Station

    def running_belt() -> Generator[Array, None, None]:
        parts = (
            str(part) for _ in count() for part in rng.permutation(BELT_TAUGHT + BELT_UNTAUGHT)
        )
        frames = belt_frames(parts, rng)
        empty = takewhile(lambda _: not station.view.ready, repeat(next(frames)))
        for pixels in chain(empty, frames):
            time.sleep(-time.monotonic() % (1 / FPS))
            yield pixels

    start_logging()
    rng = np.random.default_rng(0)
    extractor = args.extractor or default_extractor()
    with Learner.create(
        None, extractor, budget="256KiB", max_classes=20, accept_rate=FIND_ACCEPT_RATE
    ) as learner:
        for part in BELT_TAUGHT:
            frames = belt_frames([part] * TEACHING_IMAGES, rng, step=140, spacing=840)
            lesson = (Frame(pixels, n, n / FPS, n / FPS) for n, pixels in enumerate(frames))
            result = Station(learner, Layout("find")).teach(lesson, part)
            log.info("learned %s from %d rendered images", part, result.images)
        log.info("not taught, for you to teach: %s. Ctrl-C ends it", ", ".join(BELT_UNTAUGHT))
        station = Station(learner, Layout("find"))
        with Camera(running_belt) as source:
            operate(args, station, source)
    return Exit.DONE
