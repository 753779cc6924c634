"""`edge-cl export`."""

import argparse
from pathlib import Path

from ..errors import StorageError
from ..inputs.sizes import format_size
from ..storage.durable import writing
from .common import Commands, Exit, add_command, printable, show


def register(commands: Commands) -> None:
    parser = add_command(commands, "export", export)
    parser.add_argument("source", metavar="SOURCE", help='"default", or the preset "accurate"')
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the ONNX file to write"
    )


def export(args: argparse.Namespace) -> int:
    """Write an extractor's ONNX file, to carry to a board."""
    from ..export import default_extractor

    extractor = default_extractor(None if args.source == "default" else args.source)
    assert extractor.path is not None
    data, output = extractor.path.read_bytes(), args.output.resolve()
    with writing(output) as folder:
        # Another extractor there may be the only copy of one that a model needs.
        if output.exists() and output.read_bytes() != data:
            raise StorageError(f"{str(output)!r} already exists with other contents")
        folder.write(output, data)
    show(
        args,
        {
            "file": str(args.output),
            "bytes": len(data),
            "dim": extractor.dim,
            "identity": extractor.identity,
        },
        f"wrote {printable(args.output)}: {format_size(len(data))}, {extractor.dim} features, "
        f"id {extractor.identity[:8]}",
    )
    return Exit.DONE
