"""The C client, shipped as two files. Run this module to refresh the header's numbers."""

import os
import re
from enum import Enum
from pathlib import Path

from ..errors import StorageError
from ..model.state import MAX_LABEL_BYTES
from . import protocol
from .tickets import CLASS_TICKET, LESSON_TICKET

FOLDER = Path(__file__).parent / "c"
FILES = ("edge_cl.h", "edge_cl.c")

_GENERATED = re.compile(r"(/\* Generated [^\n]*\n).*?(/\* End of the generated part\. \*/)", re.S)
_ENUMS: dict[str, tuple[str, type[Enum]]] = {
    "ecl_status": ("ECL_", protocol.Status),
    "ecl_command": ("ECL_CMD_", protocol.Command),
    "ecl_format": ("ECL_FORMAT_", protocol.Format),
    "ecl_if_exists": ("ECL_IF_EXISTS_", protocol.Existing),
    "ecl_feature": ("ECL_FEATURE_", protocol.Feature),
}
_CONSTANTS = {
    "VERSION": protocol.VERSION,
    "MIN_FRAME_BYTES": protocol.MIN_FRAME_BYTES,
    "MAX_FRAME_BYTES": protocol.MAX_FRAME_BYTES,
    "MIN_BUFFER_BYTES": protocol.MIN_BUFFER_BYTES,
    "MAX_LABEL_BYTES": MAX_LABEL_BYTES,
    "LESSON_TICKET_BYTES": LESSON_TICKET.size,
    "CLASS_TICKET_BYTES": CLASS_TICKET.size,
    "FILE_TICKET_BYTES": protocol.FILE.size,
    "REPLY_BIT": protocol.REPLY_BIT,
    "NONE": protocol.NONE,
}


def write_c_client(folder: str | os.PathLike[str], *, force: bool = False) -> list[Path]:
    """Copy the header and the source into a firmware project."""
    files = {Path(folder, name): (FOLDER / name).read_bytes() for name in FILES}
    for path, data in files.items():
        if not force and path.exists() and path.read_bytes() != data:
            raise StorageError(f"{str(path)!r} exists and differs; force it to be overwritten")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        path.write_bytes(data)
    return list(files)


def with_current_numbers(header: str) -> str:
    parts = ["".join(f"#define ECL_{name} {value}u\n" for name, value in _CONSTANTS.items())]
    for name, (prefix, members) in _ENUMS.items():
        lines = ",\n".join(f"    {prefix}{member.name} = {member.value}" for member in members)
        parts.append(f"typedef enum {{\n{lines}\n}} {name};\n")
    return _GENERATED.sub(lambda match: match[1] + "\n".join(parts) + match[2], header)


if __name__ == "__main__":
    header = FOLDER / FILES[0]
    header.write_text(with_current_numbers(header.read_text()))
