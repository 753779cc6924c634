"""Shorter runs of benchmarks/station.py, on real photographs and the default extractor."""

import numpy as np
import pytest
from station_scenes import block, knowing_blocks

from benchmarks import station as benchmark
from benchmarks.belt import BELTS, Scene, passes
from benchmarks.rig import MOSQUITTO, Command, eventually
from edge_cl.export import default_extractor


@pytest.fixture(scope="module")
def extractor():
    return default_extractor().with_threads(1)


def test_parts_on_a_belt_are_counted_and_named(extractor, data):
    tally = benchmark.sorting(extractor, benchmark.Views(data), belt=0)
    assert tally["one event"] >= 198 and tally["early"] >= 198 and tally["stray"] == 0
    assert tally["taught right"] >= 0.97 * tally["taught"]
    assert tally["other kind right"] >= 0.85 * tally["other kind"]


@pytest.mark.parametrize("belt", BELTS)
def test_an_empty_belt_gives_no_event(tiny, belt):
    assert benchmark.empty_belt_events(tiny, Scene(BELTS[belt], grain_step=24), frames=120) == 0


def test_a_meter_is_read_as_its_digits_are_alone(extractor, data):
    tally = benchmark.meter_windows(extractor, data, readings=15)
    assert tally["same"] == tally["windows"] == 90
    assert tally["right"] > 45


@pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
def test_no_lesson_is_lost_to_stalled_clients_and_restarts(tiny, path):
    knowing_blocks(tiny, path)
    parts = passes([(c, block(c)) for c in ("red", "blue", "yellow")], np.random.default_rng(0))
    film = (frame.pixels for frame in Scene(drift=0).film(parts))
    soak = benchmark.soak(path, film, frames=600, rounds=4, fps=150)
    assert (soak.exit_code, soak.lessons_lost, soak.camera_losses) == (0, 0, 2)
    assert soak.objects_published > 0
    assert soak.peak_mb < 200


def test_the_demo_names_taught_parts_and_not_the_others():
    with Command("demo", "--station") as demo:
        eventually(lambda: len(demo.events) >= 6, 120)
        assert demo.http("GET", "frame.jpg").startswith(b"\xff\xd8")
    labels = sorted(event["label"] or "" for event in demo.events[:6])
    assert labels == ["", "", "bearing", "bolt", "gear", "hex nut"]
    assert demo.process.returncode == 0
