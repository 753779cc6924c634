"""`edge-cl station` and `edge-cl demo --station`."""

import subprocess
import sys

import pytest
from station_scenes import Film, block, knowing_blocks

from benchmarks.rig import Command, MjpegCamera, eventually, plain, write_video
from edge_cl import Learner
from edge_cl.station import Station


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")

    def video(name, colours):
        film = Film(None)
        frames = [film.frame() for _ in range(8)]
        for number, colour in enumerate(colours):
            part = block(colour, 110 + 7 * number)
            frames += [film.frame((part, left, 60 + 61 * number)) for left in range(-130, 950, 75)]
        return write_video(folder / f"{name}.mp4", (frame.pixels for frame in frames), "mp4v")

    plans = {"red": ["red"] * 4, "blue": ["blue"] * 4, "mixed": ["blue", "yellow", "red"]}
    return {name: video(name, colours) for name, colours in plans.items()}


def test_files_teach_and_are_answered_and_the_mode_is_kept(run, path, tiny, videos):
    start = "--create", "--extractor", tiny.path, "--find"
    assert (
        "learned red"
        in run("station", path, "--source", videos["red"], "--teach", "red", *start)[0]
    )
    [lesson], _ = run("station", path, "--source", videos["blue"], "--teach", "blue", "--json")
    assert (lesson["event"], lesson["class_id"]) == ("lesson", 1)
    events, _ = run("station", path, "--source", videos["mixed"], "--json")
    assert [event["label"] for event in events] == ["blue", None, "red"]
    assert "object 2: none of these" in run("station", path, "--source", videos["mixed"])[0]


def test_regions_are_kept_unless_the_station_is_read_only(run, path, tiny, tmp_path):
    knowing_blocks(tiny, path)
    station = "station", path, "--source", write_video(tmp_path / "a.avi", [plain((9, 9, 9))] * 8)

    def regions(*options):
        return [event["region"] for event in run(*station, *options, "--json")[0]]

    assert regions("--watch", "a", 0, 0, 0.5, 1, "--watch", "b", 0.5, 0, 1, 1) == ["a", "b"]
    assert regions("--whole-frame", "--read-only") == ["frame"]
    assert regions() == ["a", "b"]
    assert "['a', 'b']" in run(*station, "--teach", "dark", code=2)[1]
    assert "learned dark" in run(*station, "--teach", "dark", "--in", "b")[0]


def test_found_things_are_accepted_more_readily_unless_a_rate_is_given(
    run, path, tiny, videos, monkeypatch
):
    knowing_blocks(tiny, path)
    limits = []
    monkeypatch.setattr(
        Station, "run", lambda self, *_: limits.append(self.learner.predictor().rule.threshold)
    )
    for options in ([], ["--find"], [], ["--accept-rate", 0.94]):  # The mode is kept.
        run("station", path, "--source", videos["red"], *options)
    assert limits == pytest.approx([1.555, 2.054, 2.054, 1.555], abs=0.001)


def test_mistakes_are_named_and_leave_nothing_behind(
    run, path, tiny, videos, tmp_path, monkeypatch
):
    monkeypatch.delenv("EDGE_CL_TOKEN", raising=False)
    station = "station", path, "--source", videos["red"]
    create = "--create", "--extractor", tiny.path
    assert "--create" in run(*station, "--find", code=1)[1]
    assert "no such file" in run("station", path, "--source", tmp_path / "no", *create, code=1)[1]
    assert "fractions" in run(*station, *create, "--watch", "a", 0, 0, 64, 48, code=2)[1]
    assert "--read-only" in run(*station, *create, "--teach", "a", "--read-only", code=1)[1]
    assert list(tmp_path.iterdir()) == []
    assert "EDGE_CL_TOKEN" in run(*station, *create, "--find", "--listen", "0.0.0.0:0", code=2)[1]
    assert not path.with_suffix(".station.json").exists()


def test_a_camera_teaches_for_some_seconds(run, path, tiny):
    with MjpegCamera(plain((200, 9, 9))) as camera:
        options = "--create", "--extractor", tiny.path, "--teach", "red", "--seconds", 0.3
        assert "learned red" in run("station", path, "--source", camera.url, *options)[0]


def test_a_lost_camera_is_an_event_and_sigterm_saves_an_open_lesson(path, tiny):
    with (
        MjpegCamera(plain((200, 9, 9))) as camera,
        Command(
            "station", path, "--source", camera.url, "--create", "--extractor", tiny.path
        ) as station,
    ):
        camera.stop()
        eventually(lambda: not station.http("GET", "status")["connected"])
        station.http("GET", "frame.jpg", status=503)
        camera.start()
        station.http("POST", "lessons", {"label": "red", "seconds": 300})
        eventually(lambda: station.http("GET", "status")["lesson"]["images"])
    assert station.process.returncode == 0
    assert [event["connected"] for event in station.events if "connected" in event] == [False, True]
    assert Learner.open(path).labels == ["red"]


def test_without_the_extra_the_command_names_it(path):
    code = "import sys; sys.modules['cv2'] = None; from edge_cl.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "station", path, "--source", "a.mp4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "[station] extra" in done.stderr
