"""Where a station looks, and the settings file that keeps it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from ..errors import BadArgument, StorageError
from ..inputs.images import clean_region
from ..inputs.resizing import Region
from ..model.state import clean_label
from ..storage.durable import real_path, refuse_volatile, writing

Mode = Literal["frame", "regions", "find"]

MAX_REGIONS = 64
_MAX_FILE_BYTES = 2**16


@dataclass(frozen=True)
class Layout:
    """`regions` are by name. The other modes keep them, for a later return to "regions"."""

    mode: Mode = "frame"
    regions: Mapping[str, Region] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.mode not in ("frame", "regions", "find"):
            raise BadArgument(f'the mode is "frame", "regions" or "find", not {self.mode!r:.80}')
        if not isinstance(self.regions, Mapping):
            raise BadArgument('regions are given by name, as {"door": [0, 0, 0.5, 1]}')
        object.__setattr__(self, "regions", named_regions(self.regions.items()))

    @classmethod
    def from_dict(cls, data: object) -> Self:
        if not isinstance(data, dict) or not data.keys() <= {"mode", "regions"}:
            raise BadArgument('a layout is an object with "mode" and "regions"')
        regions = data.get("regions", {})
        return cls(data.get("mode", "regions" if regions else "frame"), regions)

    def to_dict(self) -> dict[str, Any]:
        return {"mode": self.mode, "regions": {n: list(box) for n, box in self.regions.items()}}

    @classmethod
    def load(cls, path: Path) -> Self:
        """The default layout if there is no such file."""
        try:
            with path.open("rb") as file:
                return cls.from_dict(json.loads(file.read(_MAX_FILE_BYTES), object_pairs_hook=once))
        except FileNotFoundError:
            return cls()
        except (ValueError, RecursionError) as error:
            raise StorageError(f"correct or delete {str(path)!r}: {error}") from error

    def save(self, path: Path, *, allow_volatile: bool = False) -> None:
        """As safely as a model is saved."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False)
        if not allow_volatile:
            refuse_volatile(real_path(path))
        with writing(real_path(path)) as folder:
            folder.write(real_path(path), f"{text}\n".encode())


def layout_file(model: Path) -> Path:
    return model.with_name(f"{model.name.removesuffix('.ecl')}.station.json")


def named_regions(pairs: Iterable[tuple[str, Any]]) -> dict[str, Region]:
    regions = once((_name(name), _box(box)) for name, box in pairs)
    if len(regions) > MAX_REGIONS:
        raise BadArgument(f"a station watches at most {MAX_REGIONS} regions")
    return regions


def once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """`dict`, where a repeated name is an error and not the silent loss of a region."""
    found = {}
    for name, value in pairs:
        if name in found:
            raise BadArgument(f"the name {name!r} is given twice")
        found[name] = value
    return found


def _box(box: Any) -> Region:
    if box is None or isinstance(box, str):
        raise BadArgument(f"a region is four numbers: left, top, right and bottom, not {box!r:.80}")
    return clean_region(box)


def _name(name: str) -> str:
    try:
        return clean_label(name).strip()
    except BadArgument as error:
        raise BadArgument(f"a region is named as a class is labelled: {error}") from error
