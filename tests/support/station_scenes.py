"""Coloured blocks on a noisy belt, and a station that knows two of them."""

from itertools import count

import numpy as np
from PIL import Image

from benchmarks.belt import Scene
from edge_cl import Learner
from edge_cl.inputs.images import WHOLE_FRAME
from edge_cl.station import Layout, Station

COLOURS = {"red": (200, 40, 40), "blue": (40, 40, 200), "yellow": (230, 220, 30)}
FIND = Layout("find")


def block(colour, width=120, height=None):
    return Image.new("RGBA", (width, height or width), COLOURS.get(colour, colour))


class Film:
    """Gives a station frames one after another, and keeps its events."""

    def __init__(self, station, scene=None):
        self.station, self.scene = station, scene or Scene()
        self.events, self._numbers = [], count()

    def frame(self, *things):
        return self.scene.frame(next(self._numbers), things)

    def show(self, *things, frames=1, altered=lambda pixels: None):
        """`things` are (picture, left, top). Returns the labels of the new events."""
        events = []
        for _ in range(frames):
            frame = self.frame(*things)
            altered(frame.pixels)
            events += self.station.step(frame)
        self.events += events
        return [event["label"] for event in events]

    def move(self, picture, lefts, top=180, beside=()):
        return [label for left in lefts for label in self.show((picture, left, top), *beside)]

    def across(self, picture, step=30, top=180):
        return self.move(picture, range(-picture.width, 640 + 6 * step, step), top)


def knowing_blocks(extractor, path=None, **settings):
    """A learner of red and blue blocks, as the finder crops them."""
    learner, rng = Learner.create(path, extractor, **settings), np.random.default_rng(0)
    for label in ("red", "blue"):
        crops = []
        for _ in range(24):
            crop = Image.new("RGB", (140, 140), (110, 112, 116))
            crop.paste(block(label, int(rng.integers(110, 126))), tuple(rng.integers(6, 16, 2)))
            lit = np.asarray(crop) * rng.uniform(0.75, 1.25) * rng.uniform(0.96, 1.04, 3)
            crops.append(Image.fromarray(lit.clip(0, 255).astype(np.uint8)))
        learner.learn_class(crops, label, region=WHOLE_FRAME)
    return learner


def finding(learner, scene=None):
    """A film whose station has seen the empty belt."""
    film = Film(Station(learner, FIND), scene)
    film.show(frames=10)
    return film


def counting_runs(learner):
    """A list that grows by one whenever the learner predicts."""
    runs, predict = [], learner.predict
    learner.predict = lambda *args, **options: (runs.append(1), predict(*args, **options))[1]
    return runs
