"""Teach and recognise from a camera, or from a video file in its place.

pip install ".[station]"
python examples/camera_loop.py parts.ecl --teach "empty belt" --region 0.2 0 0.8 1
python examples/camera_loop.py parts.ecl --teach bolt    # move and turn the bolt meanwhile
python examples/camera_loop.py parts.ecl
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from PIL.Image import Image

from edge_cl import EdgeCLError, Learner
from edge_cl.export import default_extractor
from edge_cl.station import open_source

LESSON_FRAMES = 40
STEADY_FRAMES = 3  # A part half in view gives a stray answer or two.


def frames(name: str) -> Iterator[Image]:
    with open_source(name) as source:
        for frame in source:  # A camera gives its newest frame, however long the last one took.
            yield frame.image


def teach(learner: Learner, label: str, source: str, every: int) -> None:
    # Neighbouring frames are nearly the same, so most are passed over.
    result = learner.learn_class(islice(frames(source), 0, LESSON_FRAMES * every, every), label)
    print(f"learned {result.label} as id {result.class_id} from {result.images} frames")
    for warning in result.warnings:
        print(f"warning: {warning}")


def recognise(learner: Learner, source: str) -> None:
    """Print an answer once, when it has held for a few frames."""
    answers = (learner.predict(frame).label for frame in frames(source))
    steady = (
        label
        for label, run in groupby(answers)
        if len(list(islice(run, STEADY_FRAMES))) == STEADY_FRAMES
    )
    for label, _ in groupby(steady):
        print(label or "none of these", flush=True)


def open_or_create(path: Path, region: list[float] | None) -> Learner:
    if not path.exists():
        return Learner.create(path, default_extractor(), region=region)
    learner = Learner.open(path)
    if region and tuple(region) != learner.region:
        sys.exit(f"{path} exists with the region {learner.region}")
    return learner


def main() -> None:
    parser = argparse.ArgumentParser(description="Teach and recognise from a camera.")
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--source", default="0", help="a camera's number, picamera, an address, a file"
    )
    parser.add_argument("--teach", metavar="LABEL", help="learn what is in view")
    parser.add_argument("--every", type=int, default=10, help="teach from one frame in so many")
    parser.add_argument("--region", nargs=4, type=float, help="of a new model")
    args = parser.parse_args()
    if args.teach:
        with open_or_create(args.model, args.region) as learner:
            teach(learner, args.teach, args.source, max(args.every, 1))
    else:
        with Learner.open(args.model, read_only=True) as learner:
            recognise(learner, args.source)


if __name__ == "__main__":
    try:
        main()
    except EdgeCLError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
