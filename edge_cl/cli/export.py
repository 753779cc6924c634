"""`edge-cl export`."""

import argparse
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import BadArgument, requires_extra
from ..inputs.resizing import RESAMPLINGS
from ..inputs.sizes import format_size
from .common import Commands, Exit, add_command, image_size, images_at, printable, show

if TYPE_CHECKING:
    from ..export import Export

PREPROCESSING = ("size", "mean", "std", "resample", "color_order")


def register(commands: Commands) -> None:
    parser = add_command(commands, "export", export)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        default="default",
        help="a preset (camera, fast or accurate), a timm name, or an ONNX file; default: camera",
    )
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("-o", "--output", metavar="FILE", type=Path, help="the ONNX file to write")
    goal.add_argument("--list-layers", action="store_true", help="print candidates for --layer")
    parser.add_argument("--layer", metavar="NAME", help="the tensor to take as features")
    parser.add_argument(
        "--views", action="store_true", help="add layout, texture and colour, as camera has them"
    )
    parser.add_argument(
        "--images", metavar="FOLDER", type=Path, help="check on these; --width is fitted to them"
    )
    parser.add_argument("--width", metavar="N", type=int, help="narrow the output to N features")
    parser.add_argument(
        "--narrow-by", choices=("project", "select"), default="project", help="default: project"
    )
    parser.add_argument(
        "--calibrate", metavar="FOLDER", type=Path, help="quantize camera or fast on these images"
    )
    group = parser.add_argument_group(
        "preprocessing", "The network gets (pixels / 255 - mean) / std. timm's know their own."
    )
    group.add_argument("--size", metavar="S", type=image_size, help="as 224, or 320x240")
    group.add_argument("--mean", metavar="M", type=numbers, nargs="+", help="one number or three")
    group.add_argument("--std", metavar="D", type=numbers, nargs="+", help="one number or three")
    group.add_argument("--resample", choices=RESAMPLINGS, help="default: bilinear")
    group.add_argument("--color-order", choices=("rgb", "bgr"), help="the network's; default: rgb")


def numbers(text: str) -> list[float]:
    """As they are pasted from code: `[0.485, 0.456, 0.406]`."""
    return list(map(float, text.strip("[]()").replace(",", " ").split()))


def export(args: argparse.Namespace) -> int:
    """Write an extractor's ONNX file, to carry to a board.

    The export is checked against its source, and nothing is written unless they agree.
    """
    with requires_extra("export"):
        from ..export.calibrate import calibrate
        from ..export.exporting import export_extractor, list_layers, written
        from ..export.presets import DEFAULT_PRESET, PRESETS

    stated = {name: vars(args)[name] for name in PREPROCESSING if vars(args)[name] is not None}
    stated |= {name: list(chain(*stated[name])) for name in ("mean", "std") if name in stated}
    options = {name: vars(args)[name] for name in ("layer", "views", "width")}
    preset = DEFAULT_PRESET if args.source == "default" else args.source
    if args.list_layers:
        for line in list_layers(args.source, stated):
            show(args, {"layer": line}, line)
    elif args.calibrate is None:
        images = args.images and images_at(args.images)
        options |= {"narrow_by": args.narrow_by}
        report(args, export_extractor(args.source, args.output, images=images, **options, **stated))
    elif preset not in PRESETS or not PRESETS[preset].integer:
        raise BadArgument(f"--calibrate is for the 8-bit presets, camera and fast, not {preset!r}")
    elif stated or any(options.values()):
        raise BadArgument("--calibrate takes no other option: calibrate, then export that file")
    else:
        data, fidelity = calibrate(images_at(args.calibrate), preset)
        lines = []
        for name, found in fidelity.items():
            accuracy = "" if found.accuracy is None else f", accuracy {found.accuracy:.1%}"
            lines.append(f"{name:<11} error {found.error:.1%} of the features' variance{accuracy}")
        forms = {name: asdict(found) for name, found in fidelity.items()}
        report(args, written(data, args.output), *lines, fidelity=forms)
    return Exit.DONE


def report(args: argparse.Namespace, done: "Export", *more_lines: str, **more: Any) -> None:
    lines = [
        f"wrote {printable(done.path)}: {format_size(done.file_bytes)}, {done.dim} features, "
        f"id {done.identity[:8]}",
        f"operations  {done.multiply_adds / 1e6:,.1f} million multiply-adds",
        f"latency     {done.latency_ms:.2f} ms on one core of this machine",
    ]
    if done.preprocessing:
        lines.append(f"input       {done.preprocessing}")
    if done.views:
        lines.append(f"views       {', '.join(f'{name} {n}' for name, n in done.views.items())}")
    if done.layer:
        lines.append(f"layer       {done.layer!r}")
    if done.error is not None:
        lines.append(f"agreement   features within {done.error:.4%} of the source's")
    elif done.is_preset:
        lines.append("agreement   it has the preset's published identity")
    if done.variance_kept is not None:
        lines.append(f"narrowing   keeps {done.variance_kept:.0%} of the features' variance")
    facts = asdict(done) | more
    facts |= {"file": str(facts.pop("path")), "bytes": facts.pop("file_bytes")}
    show(args, facts, "\n  ".join([*lines, *more_lines]))
