"""Times and memory beside the usual pipeline, in one run. Needs the [bench] extra."""

import compileall
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from edge_cl import Extractor, Learner
from edge_cl.arrays import Array
from edge_cl.cli.bench import FRAME_GAP_S
from edge_cl.export import default_extractor
from edge_cl.export.presets import preset_backbone
from edge_cl.inputs.images import to_pixels
from edge_cl.model.file_format import encode

from . import runtimes, usual
from .data import argument_parser, print_table, resnet_features, teach

Work = Callable[[], object]
Rows = Iterator[Sequence[object]]

OURS, USUAL = "edge-cl", "Usual"
SIZES = (640, 480), (800, 600), (1280, 720), (1920, 1080)
REGIONS = [(x / 4, y / 2, (x + 1) / 4, (y + 1) / 2) for x in range(4) for y in range(2)]
RACE = ["Threads", OURS, USUAL, "Ratio", "OpenVINO", "Ratio", "ncnn", "Ratio"]

# Each ends by printing its peak RSS.
FILL = """
learner = Learner.create(sys.argv[1], sys.argv[2])
for folder in sorted(Path(sys.argv[3]).iterdir()):
    learner.learn_class(sorted(folder.iterdir())[:20], folder.name)
"""
PREDICT = """
learner = Learner.open(sys.argv[1])
for file in sorted(Path(sys.argv[2]).glob("*/*"))[::4]:
    learner.predict(file)
for frame in noise(learner.extractor, 500):
    learner.predict(frame)
"""
LEARN = """
learner = Learner.open(sys.argv[1])
learner.learn_class(noise(learner.extractor, 2000), learner.labels[0], if_exists="replace")
"""


clock, thread_counts = time.perf_counter, (1, 2)


def cpu_seconds() -> float:
    """Of this process and its finished children. Other programs disturb it less than the time."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def first_line_ms(*arguments: object) -> float:
    begun = clock()
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.kill()
    return 1000 * (clock() - begun)


def peak_megabytes(script: str, *arguments: object) -> float:
    imports = "import sys; from pathlib import Path; from edge_cl import Learner\n"
    imports += "from edge_cl.ram_probe import noise, resident_bytes"
    return int(run("-c", f"{imports}{script}print(resident_bytes('VmHWM'))", *arguments)) / 1e6


def race(
    contenders: dict[str, Work], rounds: int, calls: int = 1, before: Work = lambda: None
) -> dict[str, Array]:
    """Milliseconds of every call. They take turns, with a pause for spinning threads to stop."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.1)
            if calls > 1:
                work()
            for _ in range(calls):
                before()
                start = clock()
                work()
                times[name].append(clock() - start)
    return {name: 1000 * np.array(found) for name, found in times.items()}


def compared(times: dict[str, Array], tail: bool = False) -> list[str]:
    """Medians, with the 99th percentile if `tail`, and after each peer its ratio to ours."""
    cells = []
    for name, found in times.items():
        cells.append(f"{np.median(found):.2f}" + tail * f" ({np.percentile(found, 99):.2f})")
        if name != OURS:
            cells.append(f"{np.median(found) / np.median(times[OURS]):.1f}x")
    return cells


def each(function: Callable, inputs: Sequence) -> Work:
    stream = cycle(inputs)
    return lambda: function(next(stream))


class Setup:
    """A model of 100 classes for each side, and flowers as a camera would give them."""

    def __init__(self, data: Path, folder: Path, extractor: Path | None) -> None:
        self.data, self.folder = data, folder
        self.extractor = extractor or default_extractor().path
        self.model, self.head = folder / "model.ecl", folder / "head.npz"
        self.network = default_extractor("accurate").path
        taught, peak = folder / "taught.ecl", folder / "peak.txt"
        if not peak.exists():
            taught.unlink(missing_ok=True)
            peak.write_text(
                str(peak_megabytes(FILL, taught, self.extractor, data / "cifar100/train"))
            )
        self.filling_peak = float(peak.read_text())
        shutil.copy(taught, self.model)
        usual.write_head(self.head)
        self.photos = sorted(data.glob("flowers/*/*/*"))
        self.sides = cache(self._sides)

    def pictures(self, size: tuple[int, int], count: int = 10) -> Iterator[Image.Image]:
        for file in islice(cycle(self.photos), count):
            yield Image.open(file).convert("RGB").resize(size)

    def frames(self, size: tuple[int, int]) -> list[Array]:
        return [np.asarray(picture) for picture in self.pictures(size)]

    @cached_property
    def jpegs(self) -> list[Path]:
        files = [self.folder / f"{number}.jpg" for number in range(500)]
        if not files[-1].exists():
            for file, picture in zip(files, self.pictures((800, 600), len(files)), strict=True):
                picture.save(file, quality=90)
        return files

    @cached_property
    def thousand(self) -> Learner:
        """CIFAR-100's classes ten times over, in 8 MiB. Only their number and size matter here."""
        learner = Learner.create(None, self.extractor, budget="8MiB", max_classes=1000, threads=1)
        for folder in sorted(self.data.glob("cifar100/train/*")):
            learner.learn_class(sorted(folder.iterdir())[:12], folder.name)
        model, file = learner.snapshot(), self.folder / "copies.ecl"
        for copy in range(9):
            # With the same last lesson, a copy would be taken for the class under another name.
            classes = (
                replace(each, label=f"{each.label} {copy}", last_lesson=100 * copy + each.id)
                for each in model.classes
            )
            file.write_bytes(encode(replace(model, classes=tuple(classes))))
            learner.merge(file, on_conflict="renumber")
        assert len(learner.labels) == 1000
        return learner

    def contenders(self, threads: int) -> dict[str, Learner | usual.Pipeline]:
        cv2.setNumThreads(threads)
        threadpool_limits(threads)
        return self.sides(threads)

    def _sides(self, threads: int) -> dict[str, Learner | usual.Pipeline]:
        learner = Learner.open(self.model, threads=threads)
        learner.predict_many(self.photos[::3])  # A class is unpacked when it is first a candidate.
        networks = {
            USUAL: partial(usual.onnxruntime_network, self.network),
            "OpenVINO": partial(runtimes.openvino_network, self.network),
            "ncnn": partial(runtimes.ncnn_network, preset_backbone("accurate"), self.folder),
        }
        peers = {}
        for name, network in networks.items():
            workers = [network(1) for _ in range(threads)] if threads > 1 else []
            peers[name] = usual.Pipeline(usual.with_opencv, network(threads), self.head, workers)
            features = (peers[which].features(self.photos[:1]) for which in (name, USUAL))
            assert np.corrcoef(*features)[0, 1] > 0.98, name
        return {OURS: learner} | peers


def paced(setup: Setup) -> Rows:
    """A pause and a fresh frame before each call, as a camera gives them, so caches are cold."""
    yield ["A frame every 33 ms: median ms (99th percentile)", *RACE[:-2]]
    for size, threads in [
        *((size, 1) for size in SIZES),
        *((SIZES[1], n) for n in thread_counts[1:]),
    ]:
        frames = setup.frames(size)
        frame, coming = frames[0].copy(), cycle(frames)

        def capture(frame: Array = frame, coming: Iterator[Array] = coming) -> None:
            time.sleep(FRAME_GAP_S)
            frame[:] = next(coming)

        sides = setup.contenders(threads).items()
        work = {name: partial(side.predict, frame) for name, side in sides if name != "ncnn"}
        yield ["{}x{}".format(*size), threads, *compared(race(work, 6, 25, capture), tail=True)]


def frames(setup: Setup) -> Rows:
    yield ["Frames back to back: median ms", *RACE]
    for threads in thread_counts:
        sides = setup.contenders(threads).items()
        for size in SIZES:
            work = {name: each(side.predict, setup.frames(size)) for name, side in sides}
            yield ["{}x{}".format(*size), threads, *compared(race(work, 3, 30))]
        given = setup.frames(SIZES[2])
        work = {n: each(partial(side.predict_regions, regions=REGIONS), given) for n, side in sides}
        yield ["Eight regions of 1280x720", threads, *compared(race(work, 3, 5))]


def jpegs(setup: Setup) -> Rows:
    yield ["JPEGs: median ms", *RACE]
    large = setup.folder / "large.jpg"
    # With a sensor's noise, which costs a decoder time.
    pixels = np.random.default_rng(0).normal(next(setup.pictures((4000, 3000))), 3)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(large, quality=90)
    for threads in thread_counts:
        sides = setup.contenders(threads)
        work = {name: each(side.predict, setup.jpegs[:30]) for name, side in sides.items()}
        yield ["800x600", threads, *compared(race(work, 3, 30))]
        for name, side in sides.items():
            if name != OURS:
                side = usual.Pipeline(partial(side.decode, reduction=8), side.network, setup.head)
            work[name] = partial(side.predict, large)
        yield ["4000x3000", threads, *compared(race(work, 2, 5))]
        work = {name: partial(side.predict_many, setup.jpegs) for name, side in sides.items()}
        yield ["`predict_many` of 500 at 800x600", threads, *compared(race(work, 1))]


def lessons(setup: Setup) -> Rows:
    yield ["Lessons of 800x600 JPEGs, saved: median ms", *RACE]
    for threads in thread_counts:
        sides = setup.contenders(threads)
        for case, count, if_exists in (
            ("`learn_class` of 20", 20, "replace"),
            ("One more image of a class", 1, "add"),
        ):
            batches = [
                setup.jpegs[count * n :][:count] for n in range(5 * threads, 5 * threads + 5)
            ]
            work = {}
            for name, side in sides.items():
                ours = {"label": "apple", "if_exists": if_exists}
                options = ours if name == OURS else {"path": setup.folder / "saved.npz"}
                work[name] = each(partial(side.learn_class, **options), batches)
            yield [case, threads, *compared(race(work, len(batches)))]


def start(setup: Setup) -> Rows:
    yield ["Process start to first answer: median ms", OURS, USUAL, "Ratio"]
    for folder in ("edge_cl", "quantization"):  # as pip does for every installed package
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    script = "import sys, edge_cl; print(edge_cl.Learner.open(sys.argv[1]).predict(sys.argv[2]))"
    commands = {
        "A script": ["-c", script, setup.model],
        "`edge-cl predict`": ["-m", "edge_cl", "predict", setup.model],
    }
    decoders = "with_opencv", "with_pillow"
    theirs = {how: [usual.__file__, setup.network, setup.head, how] for how in decoders}
    lines = commands | theirs
    rounds = [[first_line_ms(*line, setup.jpegs[0]) for line in lines.values()] for _ in range(11)]
    times = dict(zip(lines, np.transpose(rounds), strict=True))
    plain = min((times[how] for how in decoders), key=np.median)
    for case in commands:
        yield [case, *compared({OURS: times[case], USUAL: plain})]
    lines = {OURS: commands["`edge-cl predict`"], USUAL: theirs["with_opencv"]}
    work = {name: partial(run, *line, *setup.jpegs) for name, line in lines.items()}
    yield ["The command on 500 JPEGs, to its end", *compared(race(work, 1))]


def steps(learner: Learner, frames: list[Array]) -> list[str]:
    """Each in its turn, so that it finds the caches as the others leave them."""
    times, predictor, network = [], learner.predictor(), learner.extractor._network
    for frame in frames * 30:
        marks, value = [clock()], frame
        resized = partial(to_pixels, resizer=network.resizer, framing=learner.framing)
        for step in (resized, network, predictor):
            value = step(value)
            marks.append(clock())
        times.append(np.diff(marks))
    medians = 1000 * np.median(times, axis=0)
    return [*(f"{ms:.2f}" for ms in medians), f"{medians[-1] / medians.sum():.0%}"]


def parts(setup: Setup) -> Rows:
    yield ["One thread: median ms", "Resizing", "Network", "Head", "The head's share"]
    hundred = setup.contenders(1)[OURS]
    for size in SIZES:
        yield ["{}x{}, 100 classes".format(*size), *steps(hundred, setup.frames(size))]
    yield ["800x600, 1,000 classes", *steps(setup.thousand, setup.frames(SIZES[1]))]


def fitting(setup: Setup) -> Rows:
    yield ["Median ms", OURS, "The thesis's recipe", "Ratio"]
    vectors = resnet_features(setup.data).task().lessons
    learner = teach(Learner.create(None, Extractor.vectors(512)), vectors[:10])
    work = {OURS: each(learner.learn_class, vectors[10:])}
    work["thesis"] = partial(runtimes.thesis_fit, vectors[0], threads=2)
    yield ["Fitting 500 vectors", *compared(race(work, 2))]


def memory(setup: Setup) -> Rows:
    yield ["Peak RSS", "MB"]
    yield ["3,000 predictions", peak_megabytes(PREDICT, setup.model, setup.data / "cifar100/test")]
    yield ["Learning 2,000 frames into a full model", peak_megabytes(LEARN, setup.model)]
    yield ["Filling a model with 100 classes of 20 images", setup.filling_peak]


# Lessons change the model, so they come after all that predicts from it.
CASES = {f.__name__: f for f in (paced, frames, jpegs, start, parts, memory, lessons, fitting)}


def main(data: Path, only: list[str], extractor: Path | None, folder: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        (folder := folder or Path(temporary)).mkdir(parents=True, exist_ok=True)
        setup = Setup(data, folder, extractor)
        for name, case in CASES.items():
            if name in only:
                rows = case(setup)
                print_table(next(rows), rows)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--extractor", type=Path, help="in place of the default preset")
    parser.add_argument("--folder", type=Path, help="keep the taught model here for later runs")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    arguments = vars(parser.parse_args())
    if arguments.pop("cpu_time"):
        clock, thread_counts = cpu_seconds, (1,)  # It cannot show what a second thread gains.
    main(**arguments)
