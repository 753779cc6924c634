"""`edge-cl export`."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import BadArgument, BadExtractor
from ..extractors import Extractor
from ..inputs.sizes import format_size
from .common import Commands, Exit, add_command, images_at, printable, show, write_new


def register(commands: Commands) -> None:
    parser = add_command(commands, "export", export)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        default="default",
        help='the preset "fast" (the default) or "accurate"',
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the ONNX file to write"
    )
    parser.add_argument(
        "--calibrate", metavar="FOLDER", type=Path, help="quantize on these images; report the loss"
    )


def export(args: argparse.Namespace) -> int:
    """Write an extractor's ONNX file, to carry to a board."""
    from ..export import default_extractor

    fidelity: dict[str, Any] = {}
    if args.calibrate is None:
        preset = default_extractor(None if args.source == "default" else args.source)
        assert preset.path is not None
        data = preset.path.read_bytes()
    elif args.source not in ("default", "fast"):
        raise BadArgument(f'--calibrate is for the "fast" preset, not {args.source!r}')
    else:
        try:
            from ..export.calibrate import calibrate
        except ImportError as error:
            raise BadExtractor(f"--calibrate needs the [export] extra ({error})") from error
        data, fidelity = calibrate(images_at(args.calibrate))
    write_new(args.output, data)

    extractor = Extractor.load(args.output)
    lines = [
        f"wrote {printable(args.output)}: {format_size(len(data))}, {extractor.dim} features, "
        f"id {extractor.identity[:8]}"
    ]
    for name, found in fidelity.items():
        accuracy = "" if found.accuracy is None else f", accuracy {found.accuracy:.1%}"
        lines.append(f"  {name:<11} error {found.error:6.1%} of the features' variance{accuracy}")
    summary = {"file": str(args.output), "bytes": len(data), "dim": extractor.dim}
    forms = {name: asdict(found) for name, found in fidelity.items()}
    show(args, summary | {"identity": extractor.identity, "fidelity": forms}, "\n".join(lines))
    return Exit.DONE
