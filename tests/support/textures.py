"""The images that tests/formats/v1-images.ecl was taught from. Never change what they are.

They come from SHAKE-128 and integer arithmetic, so no release of any library can alter a pixel.
"""

import hashlib

import numpy as np

WIDTH, HEIGHT = 320, 240


def random_bytes(name, count):
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(count), np.uint8).astype(int)


def texture(kind, number):
    """A kind has its pattern and two colours. Images of it differ in offset, scale and light."""
    colours = random_bytes(f"kind {kind}", 6).reshape(2, 3) // 3 + [[10], [150]]
    left, top, scale, light = random_bytes(f"image {kind} {number}", 4)
    y, x = np.mgrid[top : top + HEIGHT, left : left + WIDTH]
    period = (14, 26, 48)[kind // 5 % 3] + scale // 48
    patterns = (
        x // period,
        y // period,
        (x + y) // period,
        x // period + y // period,
        (x % period - period // 2) ** 2 + (y % period - period // 2) ** 2 < period**2 // 10,
    )
    noise = random_bytes(f"noise {kind} {number}", HEIGHT * WIDTH).reshape(HEIGHT, WIDTH, 1)
    pixels = colours[patterns[kind % 5] % 2] * (205 + light // 5) // 256 + noise // 16
    return pixels.astype(np.uint8)


def textures(kind, numbers):
    return [texture(kind, number) for number in numbers]


def mixture(kinds, number):
    """One image of each kind, side by side."""
    strips = [np.array_split(texture(kind, number), len(kinds), axis=1) for kind in kinds]
    return np.hstack([parts[place] for place, parts in enumerate(strips)])
