"""Times and memory beside the usual pipeline, in one run. Needs the [bench] extra."""

import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from edge_cl import Extractor, Learner
from edge_cl.export import default_extractor

from . import runtimes, usual
from .data import argument_parser, extracted_features, print_table, resnet_features, teach

Work = Callable[[], object]


def race(contenders: dict[str, Work], rounds: int, calls: int = 1) -> dict[str, float]:
    """Median milliseconds a call. They take turns, with a pause for spinning threads to stop."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.1)
            for _ in range(calls):
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * median(found) for name, found in times.items()}


def each(function: Callable, inputs: list) -> Work:
    stream = cycle(inputs)
    return lambda: function(next(stream))


class Setup:
    """A model of 100 classes for each side, and flowers saved as cameras would."""

    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder
        photos = [Image.open(file).convert("RGB") for file in sorted(data.glob("flowers/*/*/*"))]
        self.small, self.large = [], []
        for number, photo in zip(range(500), cycle(photos), strict=False):
            self.small.append(folder / f"{number}.jpg")
            photo.resize((640, 480)).save(self.small[-1], quality=90)
        for number, photo in enumerate(photos[:3]):  # with sensor noise, which costs a decoder time
            pixels = np.random.default_rng(0).normal(np.asarray(photo.resize((4000, 3000))), 3)
            self.large.append(folder / f"large{number}.jpg")
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(self.large[-1], quality=90)
        self.frames = {
            size: [np.asarray(photo.resize(size)) for photo in photos[:10]]
            for size in ((640, 480), (1920, 1080), (160, 120))
        }
        self.model, self.network, self.head = (folder / n for n in ("m.ecl", "n.onnx", "h.npz"))
        classes = sorted(data.glob("cifar100/train/*"))
        teach(
            Learner.create(self.model, default_extractor()),
            [sorted(c.iterdir())[:60] for c in classes],
        )
        self.backbone = runtimes.usual_backbone()
        runtimes.write_onnx(self.backbone, self.network)
        weights = np.random.default_rng(0).random((100, 960), np.float32)
        scatter = np.eye(960, dtype=np.float32)
        np.savez(self.head, means=weights, weights=weights, biases=weights[:, 0], scatter=scatter)

    def pipelines(self, threads: int) -> dict[str, usual.Pipeline]:
        network = usual.onnxruntime_network(self.network, threads)
        reduced = partial(usual.with_opencv, reduced=True)
        parts = {
            "OpenCV": (usual.with_opencv, network),
            "Pillow": (usual.with_pillow, network),
            "reduced": (reduced, network),
            "OpenVINO": (reduced, runtimes.openvino_network(self.network, threads)),
            "ncnn": (reduced, runtimes.ncnn_network(self.backbone, self.folder, threads)),
        }
        found = {name: usual.Pipeline(*pair, self.head) for name, pair in parts.items()}
        expected = found["OpenCV"].features(frame := self.frames[640, 480][0])
        for name in ("OpenVINO", "ncnn"):
            assert np.corrcoef(found[name].features(frame), expected)[0, 1] > 0.98, name
        return found


def images(setup: Setup) -> Iterator[list[object]]:
    cases = {f"predict, {w}x{h} frame": frames for (w, h), frames in setup.frames.items()}
    cases |= {"predict, 640x480 JPEG": setup.small[:40], "predict, 12 MP JPEG": setup.large}
    for threads in (1, 2):
        cv2.setNumThreads(threads)
        learner, peers = Learner.open(setup.model, threads=threads), setup.pipelines(threads)
        learner.predict_many(setup.small)

        def row(case: str, times: dict[str, float], threads: int = threads) -> list[object]:
            ours, plain = times["ours"], min(times["OpenCV"], times["Pillow"])
            others = (f"{times[name]:.2f}" for name in ("reduced", "OpenVINO", "ncnn"))
            return [case, threads, f"{ours:.2f}", f"{plain:.2f}", f"{plain / ours:.1f}x", *others]

        with threadpool_limits(threads):
            for case, inputs in cases.items():
                sides = {"ours": learner} | peers
                contenders = {name: each(side.predict, inputs) for name, side in sides.items()}
                yield row(case, race(contenders, 5, 4 * len(inputs[:10])))
            many = {n: lambda p=p: list(map(p.predict, setup.small)) for n, p in peers.items()}
            many["ours"] = partial(learner.predict_many, setup.small)
            yield row("predict_many, 500 JPEGs", race(many, 3))
            for count in (500, 20):
                files, saved = setup.small[:count], setup.folder / "saved.npz"
                learning = {name: partial(p.learn_class, files, saved) for name, p in peers.items()}
                learning["ours"] = partial(learner.learn_class, files, "0", if_exists="replace")
                yield row(f"learn_class, {count} JPEGs", race(learning, 3))


def scaling(setup: Setup) -> Iterator[tuple[str, str]]:
    vectors = resnet_features(setup.data).task().lessons
    learner = teach(Learner.create(None, Extractor.vectors(512)), vectors[:10])
    later = iter(vectors[10:])
    fits = {"ours": lambda: learner.learn_class(next(later))}
    fits["thesis"] = partial(runtimes.thesis_fit, vectors[0], threads=2)
    ours, thesis = race(fits, 3).values()
    yield (
        "Fitting 500 vectors; the thesis's recipe",
        f"{ours:.0f} ms; {thesis:.0f} ms, {thesis / ours:.0f}x",
    )

    # A thousand classes are CIFAR-100's ten times over, each time with its features rolled.
    lessons = extracted_features(setup.data / "cifar100").task(shots=100).lessons
    embed = Extractor.load(default_extractor().path, threads=1).embed_one
    for classes, budget in ((100, "1MiB"), (1000, "8MiB")):
        path, times = setup.folder / f"{classes}.ecl", []
        learner = Learner.create(
            path, Extractor.vectors(lessons[0].shape[1]), budget=budget, max_classes=classes
        )
        for number in range(classes):
            start = time.perf_counter()
            learner.learn_class(np.roll(lessons[number % 100], number // 100, axis=1))
            times.append(1000 * (time.perf_counter() - start))
        early, late = (median(times[n - 5 : n]) for n in (classes // 10, classes))
        yield (
            f"Learning class {classes // 10}; class {classes:,} ({budget}, saved)",
            f"{early:.0f} ms; {late:.0f} ms, {late / early:.1f}x",
        )
        shares = []
        for frame in setup.frames[640, 480] * 50:
            start, features = time.perf_counter(), embed(frame).features
            middle, _, end = time.perf_counter(), learner.predict(features), time.perf_counter()
            shares.append((end - middle) / (end - start))
        yield f"The head's share of predict at {classes:,} classes", f"{median(shares):.0%}"


MEMORY_SCRIPT = """
import sys
from pathlib import Path
from edge_cl import Learner
from edge_cl.ram_probe import noise, resident_bytes
learner, count = Learner.open(sys.argv[1]), int(sys.argv[3])
if sys.argv[2] == "learn":
    learner.learn_class(noise(learner.extractor, count), "0", if_exists="replace")
elif sys.argv[2] == "fill":
    learner = Learner.create(sys.argv[1] + ".new", learner.extractor)
    for folder in sys.argv[4:]:
        learner.learn_class(sorted(Path(folder).iterdir())[:count])
else:
    from itertools import cycle, islice
    for file in islice(cycle(sorted(Path(sys.argv[2]).glob("*/*0.png"))), count):
        learner.predict(file)
print(resident_bytes("VmHWM"))
"""


def run(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def processes(setup: Setup) -> Iterator[tuple[str, str]]:
    for folder in ("edge_cl", "quantization"):  # as pip does for every installed package
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    script = "import sys, edge_cl; edge_cl.Learner.open(sys.argv[1]).predict(sys.argv[2])"
    theirs = [usual.__file__, setup.network, setup.head]
    for name, files in (("1 JPEG", setup.small[:1]), ("500 JPEGs", setup.small)):
        commands = {"command": ["-m", "edge_cl", "predict", setup.model, *files]}
        commands |= {how: [*theirs, how, *files] for how in ("with_opencv", "with_pillow")}
        if len(files) == 1:
            commands["script"] = ["-c", script, setup.model, *files]
        times = race({key: partial(run, *command) for key, command in commands.items()}, 7)
        plain = min(times.pop("with_opencv"), times.pop("with_pillow"))
        for way, ours in times.items():
            yield (
                f"Whole process, {name}: our {way}; the usual",
                f"{ours:.0f} ms; {plain:.0f} ms, {plain / ours:.1f}x",
            )


def memory(setup: Setup) -> Iterator[tuple[str, str]]:
    for name, work, counts in (
        ("predictions", setup.data / "cifar100/test", (100, 100_000)),
        ("images of a lesson", "learn", (200, 20_000)),
    ):
        peaks = (int(run("-c", MEMORY_SCRIPT, setup.model, work, n)) / 1e6 for n in counts)
        yield (
            f"Peak RSS, {counts[0]}; {counts[1]:,} {name}",
            "; ".join(f"{p:.0f} MB" for p in peaks),
        )
    classes = sorted(setup.data.glob("cifar100/train/*"))
    peak = int(run("-c", MEMORY_SCRIPT, setup.model, "fill", 200, *classes)) / 1e6
    yield "Peak RSS, filling a model with 100 classes of 200 images", f"{peak:.0f} MB"


def main(data: Path, only: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(data, Path(folder))
        if "images" in only:
            header = ["Milliseconds", "Threads", "edge-cl", "Usual", "Ratio"]
            print_table([*header, "Reduced decoding", "+ OpenVINO", "+ ncnn"], images(setup))
        for part in (scaling, processes, memory):
            if part.__name__ in only:
                print_table(["Case", "Result"], part(setup))


if __name__ == "__main__":
    parser, parts = argument_parser(__doc__), ["images", "scaling", "processes", "memory"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    main(**vars(parser.parse_args()))
