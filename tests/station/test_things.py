"""Finding and following things: exactly one event each, whatever the belt and the light do."""

import numpy as np
import pytest
from station_scenes import FIND, Film, block, counting_runs, finding, knowing_blocks

from benchmarks.belt import Scene
from edge_cl import BadImage, Learner
from edge_cl.station import Finder, Station, finder

RED, BLUE, YELLOW = map(block, ("red", "blue", "yellow"))


@pytest.fixture
def learner(tiny):
    return knowing_blocks(tiny)


@pytest.fixture
def film(learner):
    return finding(learner)


def test_each_thing_gives_one_early_event(film, learner):
    runs = counting_runs(learner)
    assert film.across(RED) + film.across(YELLOW) + film.across(BLUE) == ["red", None, "blue"]
    first = film.events[0]
    assert (first["event"], first["class_id"], first["time"]) == (
        "object",
        0,
        round(first["frame"] / 30, 3),
    )
    left = 30 * (first["frame"] - 10) - 120
    assert left <= 90
    assert np.multiply(first["box"], (640, 480) * 2) == pytest.approx(
        (left, 180, left + 120, 300), abs=5
    )
    assert [event["id"] for event in film.events] == [1, 2, 3]
    assert len(runs) <= 9
    assert [doubt.event["id"] for doubt in film.station.doubts] == [2]


@pytest.mark.parametrize("step, top", [(200, 180), (30, -10), (30, 365)])
def test_a_thing_that_is_quick_or_runs_along_an_edge_counts_once(film, step, top):
    assert len(film.across(RED, step, top)) == 1


def test_a_thing_that_stops_stays_while_the_light_drifts(learner):
    film, runs = finding(learner, Scene(drift=0.25)), counting_runs(learner)
    assert film.move(RED, range(-120, 260, 20)) == ["red"]
    before = len(runs)
    assert film.show((RED, 260, 180), frames=400) == []
    assert [sight.key for sight in film.station.view.sights] == [1]
    assert len(runs) == before
    assert film.move(RED, range(260, 800, 20)) == []
    assert film.station.view.sights == []


def test_a_thing_that_stops_half_in_view_is_named_only_when_it_has_come_in(film):
    assert film.move(RED, [-100, -80]) + film.show((RED, -60, 180), frames=30) == []
    assert film.move(RED, range(-60, 800, 30)) == ["red"]


def test_things_that_touch_on_their_way_are_not_counted_again(film):
    for step in range(40):
        film.show(
            (RED, 20 * step - 120, 100),
            (BLUE, 20 * step - 120, 220 + 6 * abs(step - 18) * (abs(step - 18) > 3)),
        )
    assert sorted(event["label"] for event in film.events) == ["blue", "red"]


def test_a_neighbour_is_painted_out_of_a_crop():
    scene, found = Scene(drift=0), Finder()
    for number in range(10):
        things = [(block("red", 160, 30), 200, 200), (block("blue", 160, 30), 200, 256)]
        frame = scene.frame(number, things * (number == 9))
        both = found.find(frame.pixels, frame.clock_s)
    crop = found.crop(frame.pixels, min(both, key=lambda thing: thing.box.top)).astype(int)
    assert (crop[..., 0] - crop[..., 2]).max() > 100
    assert (crop[..., 2] - crop[..., 0]).max() < 50


def test_a_hand_is_no_thing_and_a_swap_under_it_is_one(film):
    def reach(before, after):
        hand, tops = block((210, 160, 130), 170, 480), range(460, 140, -40)
        for under, top in [*((before, top) for top in tops), *((after, top) for top in tops[::-1])]:
            film.show((under, 260, 180), (hand, 235, top))
        film.show((after, 260, 180), frames=20)

    film.show((RED, 260, 180), frames=20)
    reach(RED, RED)
    reach(RED, BLUE)
    assert [(event["id"] == 1, event["label"]) for event in film.events] == [
        (True, "red"),
        (False, "blue"),
    ]


def test_what_lay_there_at_the_start_leaves_no_ghost(learner):
    film = Film(Station(learner, FIND))
    assert film.show((RED, 260, 180), frames=15) + film.show(frames=15) == []
    assert film.across(BLUE) == ["blue"]


def test_a_thing_that_passes_during_the_first_frames_is_not_learned_as_background(learner):
    film = Film(Station(learner, FIND))
    assert film.move(RED, range(0, 900, 40)) + film.show(frames=5) == ["red"]


def test_light_a_flash_and_a_covered_lens_are_no_things(film):
    y, x = np.ogrid[:480, :640]
    patch = 1 + 0.25 * np.exp(-((x - 450) ** 2 + (y - 100) ** 2) / (2 * 70**2))[..., None]

    def times(gain):
        return lambda pixels: np.multiply(pixels, gain, out=pixels, casting="unsafe")

    assert film.show((RED, 60, 300), frames=10) == ["red"]
    for gain in (0.6, 1, patch, 1, 0.0, 1):
        assert film.show((RED, 60, 300), frames=10, altered=times(gain)) == []
    assert film.show((RED, 60, 300), (BLUE, 400, 100)) + film.show((RED, 60, 300), frames=9) == []


def test_a_new_scene_is_learned_again(film, monkeypatch, caplog):
    monkeypatch.setattr(finder, "RELEARN_S", 0.2)
    clutter = (
        np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8).repeat(40, 0).repeat(40, 1)
    )
    assert film.show(frames=20, altered=lambda pixels: np.copyto(pixels, clutter)) == []
    assert film.station.view.ready and "background again" in caplog.text
    assert film.show(frames=20) + film.across(RED) == ["red"]


def test_the_region_of_the_model_bounds_the_search(tiny):
    film = finding(knowing_blocks(tiny, region=(0.1, 0.5, 1, 1)))
    assert film.across(RED, top=40) + film.across(BLUE, top=300) == ["blue"]
    assert film.events[0]["box"][1] == pytest.approx(300 / 480, abs=0.01)


def test_a_lesson_changes_the_answer_in_view_without_a_second_event(film):
    assert film.show((YELLOW, 60, 60), (RED, 400, 300), frames=12) in ([None, "red"], ["red", None])
    [unknown] = (sight.key for sight in film.station.view.sights if sight.answer.label is None)
    lesson = film.station.begin_lesson("yellow", unknown)
    film.move(YELLOW, range(60, 120, 3), 60, [(RED, 400, 300)])
    assert not any("several" in warning for warning in lesson.commit().warnings)
    assert film.show((YELLOW, 117, 60), (RED, 400, 300), frames=3) == []
    assert {sight.answer.label for sight in film.station.view.sights} == {"yellow", "red"}


def test_a_lesson_takes_whole_things_and_warns_of_several(tiny):
    station = Station(Learner.create(None, tiny), FIND)
    film = Film(station)
    with pytest.raises(BadImage, match="nothing was in full view"):
        station.teach(
            [film.frame((RED, -60, 180)) if n > 9 else film.frame() for n in range(15)], "red"
        )
    result = station.teach(
        [film.frame((RED, x, 20), (RED, x, 300)) for x in (100, 150, 200)], "red"
    )
    assert result.images == 6 and "several things" in result.warnings[-1]


def test_a_camera_that_trembles_finds_nothing_on_a_marked_belt(learner):
    film, rng = Film(Station(learner, FIND)), np.random.default_rng(0)
    for _ in range(60):
        x, y = rng.integers(-1, 2, 2)
        marks = [
            (block(colour, 41), left + x, 61 + y)
            for colour, left in (("white", 99), ("black", 301))
        ]
        assert film.show(*marks) == []
    assert film.move(RED, range(-120, 400, 30), beside=marks) == ["red"]


@pytest.mark.parametrize("step", [3, 5, 12])
def test_a_start_over_a_moving_part_names_it_once(learner, step):
    film = Film(Station(learner, FIND))
    assert film.move(RED, range(100, 700, step)) == ["red"]
    assert film.station.view.sights == []
    assert film.across(BLUE) == ["blue"]
