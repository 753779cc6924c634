"""The extractor as callers see it."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from operator import length_hint
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..errors import BadArgument, BadExtractor, BadImage
from ..inputs.images import (
    Framing,
    Images,
    clean_region,
    clean_regions,
    each_image,
    to_crops,
    to_pixels,
)
from ..inputs.numbers import whole_number
from ..inputs.resizing import Resizer, Size
from ..inputs.vectors import each_vector, to_vector
from .function import Function, FunctionNetwork
from .network import Network
from .seal import file_identity

MAX_DIM = 16_384
MAX_VIEWS = 6
# What a view counts for, by its name, before lessons show better; any other counts for 1.
# `python -m benchmarks.ablation` has a row for these.
VIEW_WEIGHTS = {"layout": 0.7, "texture": 0.5, "colour": 0.4}
DEFAULT_FRAMING = Framing()
NOTHING_TO_CROP = "a region crops images, and this extractor takes feature vectors"

T = TypeVar("T")


class Embedded(NamedTuple):
    source: Array  # the pixels that the network saw, or the vector itself
    features: Array  # float32 [dim]


class Extractor:
    """Turns images into feature vectors. Make one with `load`, `from_function` or `vectors`."""

    def __init__(
        self,
        identity: bytes,
        dim: int,
        network: Network | FunctionNetwork | None = None,
        path: Path | None = None,
        threads: int = 1,
        views: Mapping[str, int] | None = None,
    ) -> None:
        self.identity = identity.hex()
        self.dim = whole_number(dim, "the feature width", 2, MAX_DIM)
        self.views = {"features": self.dim} if views is None else clean_views(views, self.dim)
        self.path = path
        self.file_bytes = path.stat().st_size if path else 0
        self.threads = threads
        self._network = network

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> "Extractor":
        """An ONNX extractor, as `edge-cl export` writes it."""
        path = Path(path).absolute()
        return cls.of_known_file(path, file_identity(path), threads)

    @classmethod
    def of_known_file(cls, path: Path, identity: bytes, threads: int | None) -> "Extractor":
        threads = _thread_count(threads)
        network = Network(path, threads)
        try:
            return cls(identity, network.dim, network, path, threads, network.views)
        except BadArgument as error:
            raise BadExtractor(f"{str(path)!r} is not an extractor: {error}") from error

    @classmethod
    def from_function(
        cls,
        function: Function,
        *,
        size: int | Size,
        id: str | bytes,
        resample: str = "bilinear",
        threads: int | None = None,
    ) -> "Extractor":
        """`function` takes uint8 RGB pixels [height, width, 3] and returns one feature vector.

        `size` is a side or (width, height). `id` stands for all that the function computes: the
        bytes of its model file are best, since they change whenever the model does.
        """
        if not callable(function):
            raise BadArgument(f"expected a function, not {function!r}")
        if not (isinstance(id, str | bytes) and id):
            raise BadArgument(f"id is a name or the model file's bytes, not {id!r}")
        threads, resizer = _thread_count(threads), Resizer.checked(size, resample)
        network = FunctionNetwork(function, resizer)
        settings = f"function {network.dim} {resizer.width} {resizer.height} {resample} "
        identity = hashlib.sha256(settings.encode())
        identity.update(id.encode(errors="backslashreplace") if isinstance(id, str) else id)
        return cls(identity.digest()[:16], network.dim, network, threads=threads)

    @classmethod
    def vectors(
        cls, dim: int, id: str | None = None, views: Mapping[str, int] | None = None
    ) -> "Extractor":
        """Takes ready feature vectors in place of images. `id` names what makes them.

        `views` names the parts of a vector, with their widths, if they are of different kinds.
        """
        if not isinstance(id, str | None):
            raise BadArgument(f"an extractor's id is a string, not {id!r}")
        name = f"vectors {dim} {id or ''}".encode(errors="backslashreplace")
        return cls(hashlib.sha256(name).digest()[:16], dim, views=views)

    def with_threads(self, threads: int) -> "Extractor":
        if _thread_count(threads) == self.threads:
            return self
        if self.path:
            return self.load(self.path, threads=threads)
        identity = bytes.fromhex(self.identity)
        return Extractor(identity, self.dim, self._network, threads=threads, views=self.views)

    @property
    def view_weights(self) -> list[float]:
        return [VIEW_WEIGHTS.get(name, 1.0) for name in self.views]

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
        return self._embedded(to_pixels(image, self._network.resizer, framing))

    def embed_regions(
        self, image: Any, regions: Iterable[Sequence[float]], framing: Framing = DEFAULT_FRAMING
    ) -> list[Array]:
        """The features of each region, in place of the framing's, from one decoding."""
        network, cleaned = self._croppable(), clean_regions(regions)
        if not cleaned:
            return []
        crops = to_crops(image, network.resizer, cleaned, framing.color_order)
        return [self._finite(features) for features in network.many(crops)]

    def reframed(self, framing: Framing, region: Sequence[float] | None) -> Framing:
        """With `region` in place of its own, if there is one."""
        if region is None:
            return framing
        self._croppable()
        return Framing(clean_region(region), framing.color_order)

    def stream(
        self, images: Iterable[Any], framing: Framing = DEFAULT_FRAMING
    ) -> Generator[Embedded, None, None]:
        """Embed in order, decoding and running a few images at a time."""
        with closing(self.attempts(images, framing)) as attempts:
            for result in attempts:
                if isinstance(result, BadImage):
                    raise result
                yield result

    def attempts(
        self, images: Iterable[Any], framing: Framing = DEFAULT_FRAMING
    ) -> Generator[Embedded | BadImage, None, None]:
        """`stream`, going on past unreadable images."""
        network = self._network
        if network is None or self.threads == 1 or length_hint(images) == 1:
            yield from (_tried(self.embed_one, image, framing) for image in images)
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        read = partial(to_pixels, resizer=network.resizer, framing=framing)

        def embedded(pixels: Array | BadImage) -> Embedded | Array | BadImage:
            # A function waits for the caller's thread: some devices answer no other.
            if isinstance(network, Network) and isinstance(pixels, np.ndarray):
                return self._embedded(pixels)
            return pixels

        def finished() -> Embedded | BadImage:
            done = pending.popleft().result()
            return self._embedded(done) if isinstance(done, np.ndarray) else done

        pending: deque[Future[Embedded | Array | BadImage]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for image in images:
                if isinstance(image, str | os.PathLike | bytes):
                    pending.append(pool.submit(lambda file: embedded(_tried(read, file)), image))
                else:  # Read it now: a camera may fill the same buffer for its next frame.
                    pending.append(pool.submit(embedded, _tried(read, image)))
                if len(pending) > 2 * self.threads:
                    yield finished()
            while pending:
                yield finished()

    def _embedded(self, pixels: Array) -> Embedded:
        assert self._network is not None
        return Embedded(pixels, self._finite(self._network(pixels)))

    def _finite(self, features: Array) -> Array:
        if not np.isfinite(features).all():
            raise BadExtractor(f"{self} gave NaN or infinite features")
        return features

    def _croppable(self) -> Network | FunctionNetwork:
        if self._network is None:
            raise BadArgument(NOTHING_TO_CROP)
        return self._network

    def __repr__(self) -> str:
        source = str(self.path or ("a function" if self.takes_images else "vectors"))
        return f"Extractor({source!r}, dim={self.dim}, id={self.identity[:8]})"


def clean_views(views: Mapping[str, int], dim: int) -> dict[str, int]:
    if not isinstance(views, Mapping) or not 1 <= len(views) <= MAX_VIEWS:
        raise BadArgument(f"views are 1 to {MAX_VIEWS} names with widths, not {views!r:.80}")
    widths = {name: whole_number(width, "a view's width", 2, dim) for name, width in views.items()}
    if sum(widths.values()) != dim:
        raise BadArgument(f"the views are {sum(widths.values())} wide, and the features {dim}")
    return widths


def _tried(read: Callable[..., T], *arguments: Any) -> T | BadImage:
    try:
        return read(*arguments)
    except BadImage as error:
        return error


def _thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number(threads, "threads", 1, 256)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, 4)
