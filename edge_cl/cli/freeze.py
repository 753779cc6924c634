"""`edge-cl freeze`."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import BadArgument, requires_extra
from ..extractors.network import start_session
from ..inputs.images import WHOLE_FRAME, Framing, to_pixels
from ..inputs.resizing import Resizer, Size
from ..inputs.sizes import format_size
from ..learner import Learner
from ..storage.durable import write_new
from .common import (
    Commands,
    Exit,
    add_model_command,
    image_size,
    images_at,
    open_learner,
    print_error,
    printable,
    progress_bar,
    show,
)
from .predict import add_accept_rate


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "freeze", freeze)
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the ONNX file to write"
    )
    parser.add_argument(
        "--frame",
        metavar="WxH",
        type=image_size,
        help="take whole frames of this size, as 640x480, and crop and resize them in the graph",
    )
    parser.add_argument(
        "--integer",
        action="store_true",
        help="keep the extractor's 8-bit operators: smaller and faster, but for onnxruntime only",
    )
    add_accept_rate(parser)
    parser.add_argument(
        "--check", metavar="FOLDER", type=Path, help="compare the graph with `predict` on images"
    )


def freeze(args: argparse.Namespace) -> int:
    """Write the extractor and the classes as one ONNX graph, which needs no edge-cl to run."""
    with requires_extra("export"):
        from ..export.freezing import frozen

    with open_learner(args, read_only=True) as learner:
        if args.check and not learner.extractor.takes_images:
            raise BadArgument("--check reads images, and this model takes feature vectors")
        files = images_at(args.check) if args.check else []
        data = frozen(learner, args.frame, integer=args.integer)
        session = start_session(data, learner.extractor.threads)
        differing, confidence_error = _compare_with_predict(learner, session, files, args.frame)
        labels, region = learner.labels, WHOLE_FRAME if args.frame else learner.region
    write_new(args.output, data)

    (given,) = session.get_inputs()
    lines = [
        f"wrote {printable(args.output)}: {format_size(len(data))}, {len(labels)} classes",
        f"it takes {given.name}, {given.type} [{', '.join(map(str, given.shape))}]",
    ]
    if region != WHOLE_FRAME:
        lines.append(f"crop each frame to the region {region} first, or freeze with --frame")
    if files:
        lines.append(
            f"it answers as predict does on {len(files) - len(differing):,} of {len(files):,} "
            f"images; confidence differs by at most {confidence_error:.1g}"
        )
    summary = {"file": str(args.output), "bytes": len(data), "labels": labels, "region": region}
    summary |= {"input": given.name, "input_shape": given.shape}
    summary |= {"checked": len(files), "differing": list(map(str, differing))}
    show(args, summary, "\n".join(lines))
    for file in differing:
        print_error(f"the graph and predict differ on {str(file)!r}")
    return Exit.FAILED if differing else Exit.DONE


def _compare_with_predict(
    learner: Learner, session: Any, files: list[Path], frame: Size | None
) -> tuple[list[Path], float]:
    """The images with another answer, and the largest difference in confidence."""
    predictor, labels = learner.predictor(), learner.labels
    differing, confidence_error = [], 0.0
    for file in progress_bar(files, len(files), "checking"):
        image = to_pixels(file, Resizer(*frame, "bicubic"), Framing()) if frame else file
        embedded = learner.extractor.embed_one(image, learner.framing)
        pixels = embedded.source if isinstance(image, Path) else image
        expected = predictor(embedded.features)
        (class_id,), (nearest,), (confidence,) = session.run(
            ["class_id", "nearest", "confidence"], {"pixels": pixels[None]}
        )
        answer = (class_id if class_id >= 0 else None, labels[nearest])
        if answer != (expected.class_id, expected.nearest):
            differing.append(file)
        confidence_error = max(confidence_error, abs(float(confidence) - expected.confidence))
    return differing, confidence_error
