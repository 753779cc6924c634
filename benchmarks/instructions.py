"""Instructions for one frame on three ARM cores, counted under QEMU. They are counts, not times.

Needs qemu-user, a C compiler, and EDGE_CL_ARM_PYTHON as in docs/speed.md, with OpenCV.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from edge_cl import Learner
from edge_cl.export import default_extractor

from . import usual
from .data import argument_parser, print_table, teach

ROOT = Path(__file__).parent.parent
PART_NUMBERS = {"cortex-a53": 0xD03, "cortex-a72": 0xD08, "cortex-a76": 0xD0B}
SIZES = (640, 480), (1280, 720), (1920, 1080)

GUEST = """
import os, sys, cv2, numpy, edge_cl, usual
cv2.setNumThreads(1)
learner = edge_cl.Learner.open("model.ecl", threads=1)
theirs = usual.Pipeline(usual.with_opencv, usual.onnxruntime_network(sys.argv[1], 1), "head.npz")
for frame in numpy.load("frames.npz").values():
    for work in (learner.predict, learner.extractor.embed_one, theirs.predict):
        work(frame), work(frame)  # onnxruntime plans its memory in the first two runs
        os.getppid(), work(frame), os.getppid()
"""


def counts(core: str, folder: Path, guest: dict) -> Iterator[list[object]]:
    # onnxruntime picks its kernels by /proc/cpuinfo, which QEMU reads from under this folder.
    system = folder / core
    (system / "proc").mkdir(parents=True)
    for name in ("lib", "usr"):
        (system / name).symlink_to(Path(guest["prefix"]).parent / name)
    details = "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    details += f"CPU variant\t: 0x0\nCPU part\t: {PART_NUMBERS[core]:#x}\nCPU revision\t: 1\n\n"
    cpus = (f"processor\t: {number}\n{details}" for number in range(os.cpu_count()))
    (system / "proc/cpuinfo").write_text("".join(cpus))

    command = ["qemu-aarch64", "-cpu", core, "-L", system, "-plugin", folder / "count.so"]
    command += [guest["executable"], "-c", GUEST, default_extractor("accurate").path]
    settings = {"PYTHONHOME": guest["prefix"], "PYTHONPATH": os.pathsep.join(guest["path"])}
    settings |= {"PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    marks = np.array(re.findall(r"^instructions (\d+)", done.stderr, re.MULTILINE), float)
    millions = np.diff(marks.reshape(len(SIZES), 3, 2))[..., 0] / 1e6
    for size, (ours, features, theirs) in zip(SIZES, millions, strict=True):
        yield [core, "{}x{}".format(*size), ours, ours - features, theirs, f"{ours / theirs:.2f}"]


def main(data: Path, cores: list[str], model: Path | None) -> None:
    if not (python := os.environ.get("EDGE_CL_ARM_PYTHON", "").split()):
        raise SystemExit(__doc__)
    asked = "import json, sys; print(json.dumps({k: getattr(sys, k) for k in sys.argv[1:]}))"
    guest = json.loads(
        subprocess.check_output([*python, "-c", asked, "prefix", "executable", "path"])
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plugin = ROOT / "benchmarks/count_instructions.c"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", plugin, "-o", folder / "count.so"], check=True
        )
        shutil.copytree(ROOT / "edge_cl", folder / "edge_cl")
        shutil.copytree(ROOT / "quantization", folder / "edge_cl/quantization")
        shutil.copy(usual.__file__, folder)
        usual.write_head(folder / "head.npz")
        if model:
            Learner.open(model, read_only=True).save_copy(folder / "model.ecl")
        else:
            lessons = [sorted(c.iterdir())[:20] for c in sorted(data.glob("cifar100/train/*"))]
            teach(Learner.create(folder / "model.ecl", default_extractor()), lessons)
        photo = Image.open(min(data.glob("flowers/*/*/*"))).convert("RGB")
        np.savez(folder / "frames.npz", *(photo.resize(size) for size in SIZES))
        print_table(
            ["Core", "Frame", "edge-cl, millions", "Of which the head", "Usual", "Share"],
            (row for core in cores for row in counts(core, folder, guest)),
        )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--cores", nargs="+", choices=PART_NUMBERS, default=list(PART_NUMBERS))
    parser.add_argument("--model", type=Path, help="in place of teaching CIFAR-100's classes")
    main(**vars(parser.parse_args()))
