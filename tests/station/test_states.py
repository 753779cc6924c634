"""Regions: a state for each, and no work while nothing changes."""

import json

import numpy as np
import pytest
from station_scenes import Film, block, counting_runs, knowing_blocks

from benchmarks.belt import Scene
from edge_cl import BadArgument, Conflict, Extractor, Learner, StorageError
from edge_cl.station import Layout, Station
from edge_cl.station.pictures import ChangeDetector

BOXES = {"left": (50, 50, 190, 190), "right": (350, 50, 490, 190)}
LAYOUT = Layout(
    "regions", {name: np.divide(box, (640, 480) * 2).tolist() for name, box in BOXES.items()}
)


def slots(left, right):
    return (block(left), 60, 60), (block(right), 360, 60)


@pytest.fixture
def film(tiny, path):
    return Film(Station(knowing_blocks(tiny, path), LAYOUT))


def test_a_state_is_reported_when_it_has_settled(film):
    assert film.show(*slots("red", "blue"), frames=8) == ["red", "blue"]
    assert film.show(*slots("blue", "blue"), frames=2) == []
    assert film.show(*slots("red", "blue"), frames=8) == []
    assert film.show(*slots("red", "yellow"), frames=8) == [None]
    assert [(e["event"], e["region"]) for e in film.events] == [
        ("state", n) for n in ("left", "right", "right")
    ]


@pytest.mark.parametrize("noise", [2, 8])
def test_the_network_rests_while_only_noise_and_light_change(film, noise):
    film.scene, runs = Scene(noise=noise, drift=0.08), counting_runs(film.station.learner)
    film.show(*slots("red", "blue"), frames=150)
    assert len(runs) <= 6


def test_a_faint_or_slow_change_and_a_lamp_are_noticed():
    dark = np.full((120, 160, 3), 20, np.uint8)
    spot = np.zeros_like(dark)
    spot[50:60, 50:60] = 1
    changed = ChangeDetector()
    assert sum(changed(dark + level * spot) for level in range(10)) == 2  # the first, and one more
    assert changed(2 * dark + 14 * spot)


def test_a_change_by_another_process_is_taken_up(film, path):
    film.show(*slots("red", "blue"), frames=8)
    Learner.open(path).rename("red", "rot")
    film.station.learner.snapshot()
    assert film.show(*slots("red", "blue")) == ["rot"]


@pytest.mark.parametrize("color_order", ["rgb", "bgr"])
def test_lessons_and_answers_use_the_same_pixels(color_order):
    shown = []
    spy = Extractor.from_function(
        lambda p: (shown.append(p), p.mean(axis=(0, 1)))[1], size=16, id="spy"
    )
    learner = Learner.create(None, spy, region=(0.5, 0.5, 1, 1), color_order=color_order)
    station = Station(learner, LAYOUT)
    frame = Film(station).frame(*slots("red", "blue"))
    shown.clear()
    station.teach([frame], "blue", "right")
    taught = shown[0]
    station.step(frame)
    assert np.array_equal(shown[-1], taught)
    assert taught[8, 8, 2] > 150 > taught[8, 8, 0]


def test_the_whole_frame_is_the_region_of_the_model(tiny):
    film = Film(Station(knowing_blocks(tiny, region=LAYOUT.regions["right"])))
    assert film.show(*slots("red", "blue"), frames=8) == ["blue"]
    assert film.events[0]["region"] == "frame"


def test_a_lesson_needs_its_region_and_keeps_the_layout(film):
    with pytest.raises(BadArgument, match="'left', 'right'"):
        film.station.begin_lesson("red")
    film.station.begin_lesson("red", "left")
    with pytest.raises(Conflict, match="has not ended"):
        film.station.set_layout(Layout())


def test_a_layout_is_read_as_people_save_it(tmp_path):
    layout, file = Layout("regions", {"Tür": (0, 0, 0.5, 1)}), tmp_path / "parts.station.json"
    assert Layout.load(file) == Layout()
    layout.save(file)
    text = file.read_text("utf-8")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_bytes(text.replace("\n", "\r\n").replace("ü", "u\u0308").encode(encoding))
        assert Layout.load(file) == layout


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"mode": "fnid"}',
        '{"region": {}}',
        '{"regions": {"a": null}}',
        '{"regions": {"a": "0011"}}',
        '{"regions": {"a": [0, 0, 640, 480]}}',
        '{"regions": {"a": [0, 0, 1, 1], "a": [0, 0, 1, 1]}}',
        '{"regions": {"a": [0, 0, 1, 1], "a ": [0, 0, 1, 1]}}',
        json.dumps({"regions": {str(n): [0, 0, 1, 1] for n in range(65)}}),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_layout_file_is_named(text, tmp_path):
    (file := tmp_path / "parts.station.json").write_text(text)
    with pytest.raises(StorageError, match=r"parts\.station\.json"):
        Layout.load(file)
