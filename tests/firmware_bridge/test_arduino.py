"""The example sketch with Arduino's own core, on a simulated Uno, against the real server."""

import subprocess
import threading
from pathlib import Path

import pytest
from bridge_firmware import SOURCES, STRICT
from bridge_helpers import require
from helpers import cluster, taught

from edge_cl.firmware_bridge.c_client import FOLDER

SKETCH = Path(__file__).parents[2] / "examples/arduino/teach_button/teach_button.ino"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
UNO = ["avr-gcc", "-mmcu=atmega328p", "-Os", f"-I{FOLDER}"]


@pytest.fixture(autouse=True)
def toolchain():
    require("avr-gcc")
    if not (ARDUINO.exists() and Path("/usr/include/simavr").exists()):
        pytest.skip("needs Debian's arduino-core-avr and libsimavr-dev")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_size_on_avr(tmp_path):
    (tmp_path / "state.c").write_text('#include "edge_cl.h"\necl_client client;\n')
    link = ["-nostdlib", "-lgcc", "-o", "client.elf"]
    run(*UNO, "-std=c99", *STRICT, FOLDER / "edge_cl.c", "state.c", *link, cwd=tmp_path)
    text, data, bss = map(int, run("avr-size", "client.elf", cwd=tmp_path).split()[6:9])
    print(f"atmega328p: {text + data} B of flash, {data + bss} B of RAM")
    assert 0 < text + data <= 8192
    assert 0 < data + bss <= 512


def test_the_sketch_teaches_and_recognises_through_a_63_byte_ring(bench, tmp_path):
    core = ARDUINO / "cores/arduino"
    parts = "main.cpp HardwareSerial.cpp HardwareSerial0.cpp Print.cpp abi.cpp hooks.c wiring.c"
    sources = [core / name for name in [*parts.split(), "wiring_digital.c"]]
    flags = ["-DF_CPU=16000000L", f"-I{core}", f"-I{ARDUINO}/variants/standard", "-w"]
    flags += ["-std=gnu++11", "-ffunction-sections", "-Wl,--gc-sections", "-o", "sketch.elf"]
    (tmp_path / "sketch.cpp").write_text(f'#include <Arduino.h>\n#include "{SKETCH}"\n')
    run(*UNO, *flags, "sketch.cpp", FOLDER / "edge_cl.c", *sources, cwd=tmp_path)
    run("gcc", "-O1", SOURCES / "uno.c", "-lsimavr", "-o", "uno", cwd=tmp_path)

    learner, scene, taken = taught(classes=1, accept_rate=0.999), [1], []

    def capture():
        taken.append(scene[0])
        if len(taken) == 20:
            uno.stdin.write("1")  # The button is let go.
            uno.stdin.flush()
        return cluster(scene[0], 20)[len(taken) % 20]

    bench.serve(learner, capture=capture)
    command = [tmp_path / "uno", tmp_path / "sketch.elf", bench.line.client_port]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as uno:
        (watchdog := threading.Timer(60, uno.kill)).start()
        uno.stdin.write("0")
        uno.stdin.flush()
        assert "LED 1\n" in uno.stdout
        assert learner.labels == ["c0", "good part"]
        scene[0] = 2
        assert "LED 0\n" in uno.stdout
        watchdog.cancel()
