"""Small unsigned integers as a stream of bits, least significant bit first."""

import numpy as np
from numpy.typing import NDArray


def pack(codes: NDArray[np.uint8], bits: int) -> bytes:
    """Pack codes below 2**bits into ceil(codes.size * bits / 8) bytes."""
    if bits == 8:
        return codes.tobytes()
    # Eight codes fill exactly `bits` bytes of one 64-bit word.
    octets = np.zeros(-(-codes.size // 8) * 8, np.uint8)
    octets[: codes.size] = codes.ravel()
    words: NDArray[np.uint64] = np.einsum(
        "wc,c->w", octets.reshape(-1, 8), 1 << _shifts(bits)
    ).astype("<u8")
    return words.view(np.uint8).reshape(-1, 8)[:, :bits].tobytes()[: -(-codes.size * bits // 8)]


def unpack(data: bytes | memoryview, bits: int, count: int) -> NDArray[np.uint8]:
    """The first `count` codes of a stream made by `pack`."""
    if bits == 8:
        return np.frombuffer(data, np.uint8, count)
    words = np.zeros((-(-count // 8), 8), np.uint8)
    padded = bytes(data).ljust(len(words) * bits, b"\0")
    words[:, :bits] = np.frombuffer(padded, np.uint8).reshape(-1, bits)
    codes = np.empty_like(words)
    np.right_shift(words.view("<u8"), _shifts(bits), out=codes, casting="unsafe")
    codes &= (1 << bits) - 1
    return codes.ravel()[:count]


def _shifts(bits: int) -> NDArray[np.uint64]:
    return np.arange(0, 8 * bits, bits, dtype=np.uint64)
