"""The extractor as callers see it."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import BadArgument, BadExtractor
from ..inputs.images import ENCODED_TYPES, Framing, Images, each_image, to_pixels
from ..inputs.numbers import whole_number
from ..inputs.vectors import each_vector, to_vector
from .network import Network

MAX_DIM = 16_384
DEFAULT_FRAMING = Framing()


class Embedded(NamedTuple):
    source: Array  # the pixels that the network saw, or the vector itself
    features: Array  # float32 [dim]


class Extractor:
    """Turns images into feature vectors. Make one with `load` or `vectors`."""

    def __init__(
        self,
        identity: bytes,
        dim: int,
        network: Network | None = None,
        path: Path | None = None,
        threads: int = 1,
    ) -> None:
        self.identity = identity.hex()
        self.dim = whole_number(dim, "the feature width", 2, MAX_DIM)
        self.path = path
        self.file_bytes = path.stat().st_size if path else 0
        self.threads = threads
        self._network = network

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> "Extractor":
        """An ONNX extractor, as `edge-cl export` writes it."""
        path = Path(path).absolute()
        threads = whole_number(
            _default_threads() if threads is None else threads, "threads", 1, 256
        )
        identity = file_identity(path)
        network = Network(path, threads)
        return cls(identity, network.dim, network, path, threads)

    @classmethod
    def vectors(cls, dim: int, id: str | None = None) -> "Extractor":
        """Takes ready feature vectors in place of images. `id` names what makes them."""
        if not isinstance(id, str | None):
            raise BadArgument(f"an extractor's id is a string, not {id!r}")
        name = f"vectors {dim} {id or ''}".encode(errors="backslashreplace")
        return cls(hashlib.sha256(name).digest()[:16], dim)

    @property
    def takes_images(self) -> bool:
        return self._network is not None

    def embed(self, images: Images) -> Array:
        """Features as float32 [n, dim], for a folder, a batch, any iterable or one image."""
        features = [embedded.features for embedded in self.stream(self.each(images))]
        return np.array(features, np.float32).reshape(-1, self.dim)

    def each(self, images: Images) -> Iterable[Any]:
        return each_image(images) if self.takes_images else each_vector(images)

    def embed_one(self, image: Any, framing: Framing = DEFAULT_FRAMING) -> Embedded:
        if self._network is None:
            vector = to_vector(image, self.dim)
            return Embedded(vector, vector)
        return self._run(self._pixels(image, framing))

    def stream(
        self, images: Iterable[Any], framing: Framing = DEFAULT_FRAMING
    ) -> Generator[Embedded, None, None]:
        """Embed in order, decoding and running a few images at a time."""
        if self.threads == 1:
            yield from (self.embed_one(image, framing) for image in images)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            pending: deque[Future[Embedded]] = deque()
            for image in images:
                if isinstance(image, ENCODED_TYPES) and not isinstance(
                    image, bytearray | memoryview
                ):
                    pending.append(pool.submit(self.embed_one, image, framing))
                else:  # Read it now: a camera may fill the same buffer for its next frame.
                    pending.append(pool.submit(self._run, self._pixels(image, framing)))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _pixels(self, image: Any, framing: Framing) -> Array:
        assert self._network is not None
        return to_pixels(image, self._network.resizer, framing)

    def _run(self, pixels: Array) -> Embedded:
        assert self._network is not None
        features = self._network(pixels)
        if not np.isfinite(features).all():
            raise BadExtractor(f"{self} gave NaN or infinite features")
        return Embedded(pixels, features)

    def __repr__(self) -> str:
        return f"Extractor({str(self.path or 'vectors')!r}, dim={self.dim}, id={self.identity[:8]})"


def file_identity(path: Path) -> bytes:
    from google.protobuf.message import DecodeError

    from .identity import onnx_identity

    try:
        return onnx_identity(path.read_bytes())
    except OSError as error:
        raise BadExtractor(f"cannot read the extractor {str(path)!r}: {error.strerror}") from error
    except (DecodeError, LookupError, TypeError) as error:
        raise BadExtractor(f"{str(path)!r} is damaged, or is not an ONNX file") from error


def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, 4)
