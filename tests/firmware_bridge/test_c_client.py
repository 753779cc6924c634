"""The C client: against the real server, fuzzed, sized for Cortex-M, and under QEMU."""

import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bridge_firmware import SANITIZED, STRICT, Firmware, build, described
from bridge_helpers import floats, require
from helpers import cluster, probes, taught

from edge_cl import BadArgument, Learner
from edge_cl.firmware_bridge import CAMERA, Format, LessonLost, WireImage
from edge_cl.firmware_bridge.c_client import FOLDER
from edge_cl.firmware_bridge.protocol import NONE, Feature, Status
from edge_cl.model.file_format import decode, encode

EXAMPLE = Path(__file__).parents[2] / "examples/firmware"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def firmware(bench, driver):
    with closing(Firmware(driver, bench.line.client_port, retry_ms=50)) as firmware:
        yield firmware


def test_every_call(bench, firmware, path):
    local, label = taught(), "é" * 32
    taught(path)
    bench.serve(path, capture=lambda: probes()[0])
    assert firmware.hello() == [3, 3, 32, 4 * 2**20, Feature.CAMERA]
    assert firmware.teach(map(floats, cluster(5, 9)), label) == [label, 3, 9, False]
    local.learn_class(cluster(5, 9), label)
    assert path.read_bytes() == encode(local.snapshot())

    expected = local.predict(cluster(5, 9)[0])
    numbers = np.float32([expected.confidence, expected.novelty])
    assert firmware.predict(*described(floats(cluster(5, 9)[0]))) == [label, label, 3, *numbers]
    among = local.predict(probes()[0], ["c1", "c2"])
    assert firmware.predict(*described(CAMERA), "c1\nc2")[:3] == [None, among.nearest, NONE]

    firmware.begin(None, 70, 0)
    firmware.add(*described(CAMERA))
    with local.lesson() as lesson:
        lesson.add(probes()[0])
        advice = lesson.warnings[0]
        lesson.abort()
    assert advice.startswith(firmware.run("advice")[1]) and firmware.run("advice")[1]
    status, warning, fields = firmware.run("commit")
    assert (status, fields) == (Status.OK, ["class-70", 70, 1, False])
    assert warning and advice.startswith(warning)

    firmware.rename("c0", "first")
    firmware.forget("c1")
    assert [firmware.list(n) for n in (0, 3, 4)] == [
        ["first", 0, 4],
        ["class-70", 70, 4],
        [None, NONE, 4],
    ]
    assert firmware.overlap("c2") == []  # The report went ahead, and the forget was refused.
    assert firmware.report() == [path.stat().st_size, 2**20, 4, 96, 7]
    assert [firmware.run("undo")[0] for _ in range(2)] == [Status.OK, Status.CONFLICT]
    assert firmware.list(1) == ["c1", 1, 5]


@pytest.mark.parametrize("ring_bytes", [63, 40])
def test_a_slow_main_loop_behind_a_small_ring_gets_whole_answers(bench, firmware, ring_bytes):
    local, label = taught(), "é" * 32
    bench.serve(taught())
    firmware.ring(ring_bytes)
    if ring_bytes != 63:  # the default
        firmware.buffer(ring_bytes)
    assert firmware.teach(map(floats, cluster(5, 5)), label) == [label, 3, 5, False]
    local.learn_class(cluster(5, 5), label)
    assert firmware.predict(*described(floats(cluster(5, 5)[0])))[1] == label
    assert firmware.list(3) == [label, 3, 4]
    assert firmware.download(0)[2] == encode(local.snapshot())[:98]
    status, message, _ = firmware.run("begin", "x" * 99, NONE, 0)
    assert (status, len(message)) == (Status.BAD_ARGUMENT, 106)


def test_a_buffer_that_is_overstated_or_too_small(bench, driver):
    bench.serve(taught())
    with closing(Firmware(driver, bench.line.client_port, 50, 2000)) as firmware:
        firmware.buffer(39)
        assert firmware.run("hello")[:2] == (
            Status.BAD_FRAME,
            "a client must buffer 40 bytes or more",
        )
        firmware.run("buffer", 0)
        assert firmware.run("hello")[0] == Status.OK
        firmware.ring(63)
        assert firmware.run("hello")[0] == Status.NO_ANSWER


def test_errors(bench, firmware, driver):
    with closing(Firmware(driver, bench.line.client_port, 10, 100)) as lonely:
        assert lonely.run("hello")[0] == Status.NO_ANSWER
    bench.serve(taught())
    for padding in ("", "x"):  # so that the frame ends within a character once
        status, message, _ = firmware.run("begin", padding + "é" * 99, NONE, 0)
        assert status == Status.BAD_ARGUMENT and message.startswith("the label")
    for label in (b"\xff\xfe", "", "a\tb", "x" * 20_000):
        with pytest.raises(BadArgument):
            firmware.rename("c0", label)
    assert firmware.run("forget", "c9")[0] == Status.UNKNOWN_LABEL
    assert firmware.run("piece", 2**30, 0, b"x")[0] == Status.BAD_IMAGE
    firmware.begin("new", NONE, 0)
    firmware.add(*described(floats(probes()[0])))
    firmware.abort()
    with pytest.raises(LessonLost):
        firmware.commit()


def test_images_of_every_shape_of_cobs_block(bench, firmware, tiny):
    learner = Learner.create(None, tiny)
    learner.learn_class(np.random.default_rng(0).integers(0, 256, (5, 9, 9, 3), "u1"), "noise")
    bench.serve(learner)
    rows = [np.full((1, width), 7, "u1") for width in (*range(244, 262), *range(500, 512))]
    rows += [np.zeros((90, 100), "u1"), np.random.default_rng(1).integers(0, 3, (99, 99), "u1")]
    for write_limit, pixels in enumerate(rows, 1):
        firmware.write_limit(write_limit)
        image = WireImage(Format.GREY, pixels.tobytes(), *pixels.shape[::-1])
        novelty = firmware.predict(*described(image))[-1]
        assert novelty == np.float32(learner.predict(pixels).novelty)


def test_an_image_in_pieces(bench, firmware):
    bench.serve(taught())
    image = floats(probes()[4])
    for offset in range(0, 128, 32):
        assert firmware.piece(128, offset, image.data[offset : offset + 32]) == [offset + 32]
    assert firmware.predict(*described(image)[:-1], None)[1] == "c1"
    firmware.piece(128, 0, image.data[:64])
    bench.restart()
    assert firmware.run("piece", 128, 64, image.data[64:])[::2] == (Status.INCOMPLETE, [0])
    assert firmware.run("predict", *described(image)[:-1], None)[0] == Status.INCOMPLETE


def test_backup_and_restore(bench, firmware, path):
    taught(path)
    bench.serve(path)
    original, backup = path.read_bytes(), b""
    while (answer := firmware.download(len(backup)))[2]:
        backup += answer[2]
    size, checksum, _ = answer
    assert backup == original and size == len(backup)
    firmware.forget("c0")
    assert firmware.upload(size, checksum, 0, backup[:500]) == [500]
    assert firmware.run("install", size, checksum)[0] == Status.INCOMPLETE
    firmware.hello()
    assert firmware.upload(size, checksum, 0, None) == [500]
    assert firmware.upload(size, checksum, 500, backup[500:]) == [size]
    firmware.install(size, checksum)
    restored = decode(path.read_bytes())
    assert (restored.classes, restored.revision) == (decode(original).classes, 5)


@pytest.mark.parametrize("frame_bytes", [128, 600])
def test_fuzzed_under_sanitizers(tmp_path, frame_bytes):
    require("gcc")
    program = build("fuzz", tmp_path, [*SANITIZED, f"-DECL_FRAME_BYTES={frame_bytes}"])
    calls = os.environ.get("EDGE_CL_FUZZ_ROUNDS", 20_000)
    assert all(int(count) > 100 for count in run(program, calls, frame_bytes).split())


def deepest_stack(graph):
    """From gcc's call graph. The user's three functions count as nothing."""
    own = dict(re.findall(r'title: "([^"]+)" label: "[^"]*?(\d+) bytes \(static', graph))
    calls = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph)

    def depth(name):
        callees = (depth(callee) for caller, callee in calls if caller == name)
        return int(own.get(name, 0)) + max(callees, default=0)

    return max(map(depth, own))


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m4"])
def test_size_on_cortex_m(tmp_path, cpu):
    require("arm-none-eabi-gcc")
    (tmp_path / "state.c").write_text('#include "edge_cl.h"\necl_client client;\n')
    flags = [f"-mcpu={cpu}", "-mthumb", "-std=c99", "-Os", *STRICT, "-ffreestanding", f"-I{FOLDER}"]
    # Linked with no C library and nothing discarded, so every function counts.
    link = ["-nostdlib", "-fcallgraph-info=su", "-Wl,-e,ecl_poll", "-lgcc", "-o", "client.elf"]
    run("arm-none-eabi-gcc", *flags, FOLDER / "edge_cl.c", "state.c", *link, cwd=tmp_path)
    text, data, bss = map(int, run("arm-none-eabi-size", tmp_path / "client.elf").split()[6:9])
    stack = deepest_stack(next(tmp_path.glob("*edge_cl.ci")).read_text())
    print(f"{cpu}: {text + data} B of flash, {data + bss} B of RAM, {stack} B of stack")
    assert 0 < text + data <= 4096
    assert 0 < data + bss < data + bss + stack <= 512


def test_from_cpp(tmp_path):
    require("g++")
    (tmp_path / "main.cpp").write_text(
        '#include "edge_cl.h"\n'
        "int main() {\n"
        "    static uint32_t clock;\n"
        "    ecl_port port = {[](void *) { return -1; },\n"
        "                     [](void *, const uint8_t *, size_t count) { return count; },\n"
        "                     [](void *) { return clock++; }, nullptr};\n"
        "    ecl_client client;\n"
        "    ecl_init(&client, &port);\n"
        "    return !(ecl_hello(&client) && ecl_wait(&client) == ECL_NO_ANSWER);\n"
        "}\n"
    )
    run("gcc", "-c", FOLDER / "edge_cl.c", cwd=tmp_path)
    run("g++", "-std=c++11", *STRICT, f"-I{FOLDER}", "main.cpp", "edge_cl.o", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_the_example_under_qemu(tmp_path, accurate):
    require("arm-none-eabi-gcc", "qemu-system-arm", "make")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = [f"BUILD={tmp_path}", f"TCP_PORT={port}", f"EDGE_CL={sys.executable} -m edge_cl"]
    serve_flags = f"SERVE_FLAGS=--extractor {accurate.path}"
    output = run("make", "-sC", EXAMPLE, "run", *settings, serve_flags, stdin=subprocess.DEVNULL)
    assert "learned washer\nlearned nut\n" + "washer -> washer\nnut -> nut\n" * 2 in output
    assert Learner.open(tmp_path / "parts.ecl").labels == ["washer", "nut"]
