"""A station on videos that are composed from eth80's objects and the meter's digits."""

import os
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edge_cl import Extractor, Learner
from edge_cl.arrays import Array
from edge_cl.cli.common import image_size
from edge_cl.decision import FIND_ACCEPT_RATE
from edge_cl.export import default_extractor
from edge_cl.station import Layout, Station

from .belt import BELTS, FPS, HEIGHT, WIDTH, Scene, cutout, matched, passes
from .data import argument_parser, print_table
from .rig import Command, MjpegCamera, Mosquitto, Subscriber, encoded, eventually

KINDS = ("apple", "car", "cow", "cup")
TAUGHT_OF_A_KIND = 4
FIND = Layout("find")


@dataclass(frozen=True)
class Views:
    """The views of eth80's objects to teach from, and others to ask about."""

    data: Path
    tuning: bool = False

    def objects(self, kind: str) -> list[str]:
        return sorted(folder.name for folder in self.data.glob(f"eth80/train/{kind}*"))

    def teaching(self, label: str) -> list[Image.Image]:
        files = sorted(self.data.glob(f"eth80/train/{label}/*"))
        return [cutout(file) for at, file in enumerate(files) if not self.tuning or at % 4 != 2]

    def asking(self, label: str) -> list[Image.Image]:
        files = sorted(self.data.glob(f"eth80/{'train' if self.tuning else 'test'}/{label}/*"))
        return [cutout(file) for file in (files[2::4] if self.tuning else files)]


def teach(learner: Learner, views: Views, labels: Sequence[str], scene: Scene) -> None:
    """As `--find --teach` does, from a belt that carries each view past once."""
    rng = np.random.default_rng(scene.seed)
    for label in labels:
        parts = passes(((label, view) for view in views.teaching(label)), rng, step=120)
        Station(learner, FIND).teach(scene.film(parts), label)


def sorting(extractor: Extractor, views: Views, belt: int, passing: int = 200) -> Counter[str]:
    """Four objects each of three kinds are taught. Each belt leaves out another kind."""
    rng = np.random.default_rng(belt)
    colour, untaught_kind = list(BELTS.values())[belt], KINDS[belt]
    groups = {"taught": [], "look-alike": [], "other kind": views.objects(untaught_kind)}
    for kind in (kind for kind in KINDS if kind != untaught_kind):
        objects = rng.permutation(views.objects(kind)).tolist()
        groups["taught"] += objects[:TAUGHT_OF_A_KIND]
        groups["look-alike"] += objects[TAUGHT_OF_A_KIND:]
    learner = Learner.create(None, extractor, accept_rate=FIND_ACCEPT_RATE)  # as the command does
    teach(learner, views, groups["taught"], Scene(colour, seed=belt))

    order = rng.permutation((["taught"] * 3 + ["look-alike", "other kind"]) * (passing // 5))
    labels = [str(rng.choice(groups[group])) for group in order]
    asked = [(label, views.asking(label)) for label in labels]
    parts = passes(
        ((label, each[rng.integers(len(each))]) for label, each in asked), rng, pairs=0.3
    )
    station = Station(learner, FIND)
    frames = Scene(colour, seed=belt + 10).film(parts)
    of_part, stray = matched(parts, [event for frame in frames for event in station.step(frame)])
    tally = Counter(passes=len(parts), stray=stray)
    for group, (part, events) in zip(order, of_part.items(), strict=True):
        answers = [event["label"] for event in events]
        tally["one event"] += len(events) == 1
        tally["early"] += len(events) == 1 and part.left(events[0]["frame"]) < WIDTH / 5
        tally[group] += 1
        tally[f"{group} right"] += answers == [part.label if group == "taught" else None]
        tally["misnamed"] += group == "taught" and bool(set(answers) - {None, part.label})
    return tally


def empty_belt_events(extractor: Extractor, scene: Scene, frames: int) -> int:
    station = Station(Learner.create(None, extractor), FIND)
    return sum(len(station.step(scene.frame(number))) for number in range(frames))


def meter_windows(extractor: Extractor, data: Path, readings: int) -> Counter[str]:
    """Each reading is six test digits and lasts six frames."""
    learner = Learner.create(None, extractor)
    for folder in sorted(data.glob("meter/train/*")):
        learner.learn_class(folder, folder.name)
    files = np.random.default_rng(0).permutation(sorted(data.glob("meter/test/*/*")))
    size, lefts, top = (48, 88), range(140, 500, 60), 200
    boxes = [np.divide((x, top, x + size[0], top + size[1]), (WIDTH, HEIGHT) * 2) for x in lefts]
    station = Station(
        learner, Layout("regions", {str(at): tuple(box) for at, box in enumerate(boxes)})
    )
    scene, numbers, states = Scene(noise=0, drift=0), count(), {}
    tally = Counter[str]()
    for reading in files[: len(files) // 6 * 6].reshape(-1, 6)[:readings]:
        digits = [Image.open(file).convert("RGBA").resize(size) for file in reading]
        for _ in range(6):
            frame = scene.frame(next(numbers), zip(digits, lefts, [top] * 6, strict=True))
            states |= {event["region"]: event["label"] for event in station.step(frame)}
        for at, (file, digit) in enumerate(zip(reading, digits, strict=True)):
            alone = learner.predict(digit).label
            tally["windows"] += 1
            tally["same"] += states[str(at)] == alone
            tally["right"] += states[str(at)] == file.parent.name
            tally["right alone"] += alone == file.parent.name
    return tally


def still_scene(learner: Learner, layout: Layout, part: Image.Image) -> tuple[float, float]:
    """Milliseconds of processor time a frame: the station's, and to predict every frame."""
    scene, station = Scene(), Station(learner, layout)
    own_s = every_s = 0.0
    for number in range(630):
        frame = scene.frame(number, [(part, 240, 160)] * (number > 10))
        start_s = time.process_time()
        station.step(frame)
        middle_s = time.process_time()
        if number >= 30:
            own_s += middle_s - start_s
            if layout.mode == "regions":
                learner.predict_regions(frame.pixels, layout.regions.values())
            else:
                learner.predict(frame.pixels)
            every_s += time.process_time() - middle_s
    return own_s / 0.6, every_s / 0.6


def small(picture: Image.Image) -> Image.Image:
    picture = picture.copy()
    picture.thumbnail((150, 150))
    return picture


def release_to_answer(
    model: Path, views: Views, labels: Sequence[str]
) -> Iterator[tuple[float, float]]:
    """Seconds on the clock and of the processor, through the API, with a network camera."""
    scene = Scene(drift=0)
    empty = encoded(scene.frame(0).pixels)
    with (
        MjpegCamera(lambda: empty, FPS) as camera,
        Command("station", model, "--source", camera.url, "--find") as station,
    ):

        def in_view() -> list[str | None]:
            return [sight["label"] for sight in station.http("GET", "view")["sights"]]

        eventually(lambda: station.http("GET", "view")["ready"])
        for label in labels:
            shots = [
                encoded(scene.frame(0, [(small(v), 240, 160)]).pixels)
                for v in views.teaching(label)
            ]
            camera.picture = cycle(shot for shot in shots for _ in range(4)).__next__
            lesson = station.http("POST", "lessons", {"label": label, "seconds": 10})["lesson"]
            time.sleep(3)
            camera.picture = cycle(shots[:1]).__next__
            start_s, start_cpu_s = time.monotonic(), cpu_s(station.process.pid)
            station.http("POST", f"lessons/{lesson}/commit")
            eventually(lambda label=label: in_view() == [label])
            yield time.monotonic() - start_s, cpu_s(station.process.pid) - start_cpu_s
            camera.picture = lambda: empty
            eventually(lambda: not in_view())


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def ram_mb(pid: int, key: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


@dataclass
class Soak:
    frames: int
    frames_looked_at: int
    ram_mb: list[float]  # after each round
    peak_mb: float
    lessons: int
    lessons_lost: int
    objects: int
    objects_published: int
    camera_losses: int
    longest_wait_s: float
    exit_code: int


def soak(model: Path, film: Iterable[Array], frames: int, rounds: int, fps: int = 500) -> Soak:
    """Each round has a lesson, a client that never reads, and a restart of camera or broker."""
    with ExitStack() as stack:
        shots = cycle([encoded(pixels) for pixels in film])
        camera = stack.enter_context(MjpegCamera(shots.__next__, fps))
        broker = stack.enter_context(Mosquitto(model.parent))
        subscriber = stack.enter_context(Subscriber(broker))
        options = "--source", camera.url, "--find", "--mqtt", f"{broker.url}/soak"
        station = stack.enter_context(Command("station", model, *options))
        taught = Counter(
            {c["label"]: c["images"] for c in station.http("GET", "status")["classes"]}
        )
        ram, waits = [], []

        def poll() -> tuple[int, int]:
            """As the page does. Gives the frames that came, and those that were looked at."""
            start_s = time.monotonic()
            number = station.http("GET", "view?picture=1")["frame"] or 0
            waits.append(time.monotonic() - start_s)
            time.sleep(0.1)
            return number, station.http("GET", "status")["frames"]

        for at in range(rounds):
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect(station.http.address)
            stalled.sendall(b"GET /api/view?picture=1 HTTP/1.1\r\nHost: localhost\r\n\r\n" * 3)
            restarted = broker if at % 2 else camera
            restarted.stop()
            eventually(lambda at=at: at % 2 or not station.http("GET", "view")["connected"])
            greetings = subscriber.on("soak/status").count("online")
            restarted.start()
            if restarted is broker:  # Until both have reconnected, the last status is an old one.
                eventually(lambda n=greetings: subscriber.on("soak/status").count("online") > n)
            label = f"lesson {at % 4}"
            lesson = station.http("POST", "lessons", {"label": label, "seconds": 60})["lesson"]
            eventually(lambda: station.http("GET", "status")["lesson"]["images"] >= 20)
            result = station.http("POST", f"lessons/{lesson}/commit")
            taught[label] += result["images"] - len(result["left_out"])
            eventually(lambda at=at: poll()[1] >= frames * (at + 1) / rounds, 600)
            ram.append(ram_mb(station.process.pid))
        seen, looked_at = poll()
        peak = ram_mb(station.process.pid, "VmHWM")
        eventually(lambda: subscriber.on("soak/status")[-1] == "online")
        station.__exit__()
        eventually(lambda: subscriber.on("soak/status")[-1] == "offline")
    saved = {entry.label: entry.images for entry in Learner.open(model).memory_report().classes}
    return Soak(
        seen,
        looked_at,
        ram,
        peak,
        rounds,
        sum(saved.get(label) != images for label, images in taught.items()),
        sum(event["event"] == "object" for event in station.events),
        len(set(subscriber.on("soak/object"))),
        sum(event.get("connected") is False for event in station.events),
        max(waits),
        station.process.returncode,
    )


def print_sorting(extractor: Extractor, views: Views, belts: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for name in belts:
            belt = list(BELTS).index(name)
            tally = sorting(extractor, views, belt)
            empty = empty_belt_events(extractor, Scene(BELTS[name], grain_step=24), 600)
            shares = [
                100 * tally[f"{g} right"] / tally[g] for g in ("taught", "other kind", "look-alike")
            ]
            counts = [tally["one event"], tally["early"], tally["stray"] + empty]
            yield [name, KINDS[belt], *counts, tally["misnamed"], *shares]

    header = [
        "Belt",
        "Kind not taught",
        "One event, of 200",
        "In the first fifth",
        "Events for nothing",
    ]
    header += ["Misnamed", "Taught: right, %", "Other kind: null, %", "Look-alikes: null, %"]
    print_table(header, rows())


def main() -> None:
    parser = argument_parser(__doc__)
    parts = ["sorting", "meter", "still", "teaching", "soak"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--belts", nargs="+", choices=list(BELTS), default=list(BELTS))
    parser.add_argument("--tuning", action="store_true", help="use eth80's training views alone")
    parser.add_argument("--frames", type=int, default=100_000, help="of the soak")
    parser.add_argument("--size", type=image_size, default="640x480", help="of the soak's frames")
    args = parser.parse_args()
    extractor, views = default_extractor().with_threads(1), Views(args.data, args.tuning)
    if "sorting" in args.only:
        print_sorting(extractor, views, args.belts)
    if "meter" in args.only:
        print(dict(meter_windows(extractor, args.data, 1000)), end="\n\n")
    if not {"still", "teaching", "soak"} & set(args.only):
        return
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "parts.ecl")
        learner = Learner.create(model, extractor, allow_volatile=True)
        teach(learner, views, [views.objects(kind)[0] for kind in KINDS], Scene())
        if "still" in args.only:
            windows = {str(at): (0.2 + at / 10, 0.4, 0.28 + at / 10, 0.6) for at in range(6)}
            part = small(views.teaching("cow1")[0])
            layouts = Layout(), Layout("regions", windows), FIND
            times = [(layout.mode, *still_scene(learner, layout, part)) for layout in layouts]
            print_table(
                ["Still scene", "Station, ms", "Predicting every frame, ms", "Share, %"],
                [
                    (mode, f"{own:.2f}", f"{every:.2f}", 100 * own / every)
                    for mode, own, every in times
                ],
            )
        if "teaching" in args.only:
            labels = [label for kind in KINDS for label in views.objects(kind)[1:3]]
            clock, cpu = np.array(list(release_to_answer(model, views, labels))).T
            print_table(
                ["Release to answer", "Median, ms", "Longest, ms"],
                [
                    (name, 1000 * np.median(s), 1000 * s.max())
                    for name, s in (("clock", clock), ("processor", cpu))
                ],
            )
        if "soak" in args.only:
            shown = [
                (kind, view) for kind in KINDS for view in views.asking(views.objects(kind)[0])[:5]
            ]
            frames = Scene(drift=0).film(passes(shown, np.random.default_rng(0), pairs=0.3))
            film = (cv2.resize(f.pixels, args.size, interpolation=cv2.INTER_AREA) for f in frames)
            print(soak(model, film, args.frames, rounds=20))


if __name__ == "__main__":
    main()
