"""Thousands of commands on a bad line, against a local learner that is given the same ones."""

import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from bridge_firmware import Died, Firmware, described
from bridge_helpers import floats, in_full
from bridge_line import Line, Noise
from helpers import cluster, taught

from edge_cl import EdgeCLError
from edge_cl.firmware_bridge import Client, LessonLost, LinkError
from edge_cl.firmware_bridge.port import Port
from edge_cl.firmware_bridge.protocol import NONE, Existing
from edge_cl.model.file_format import encode

LABELS = [f"c{number}" for number in range(8)]
MIX = {"predict": 76, "class_ids": 10, "report": 2, "learn": 6, "forget": 3, "rename": 3}
CHANGES = ("learn", "forget", "rename")


class InPython:
    """The commands on a `Learner` or a `Client`."""

    def __init__(self, target):
        self.target, self.forget, self.rename = target, target.forget, target.rename

    def predict(self, vector):
        return in_full(self.target.predict(vector))

    def class_ids(self):
        return self.target.class_ids

    def report(self):
        report = self.target.memory_report()
        return report.file_bytes, report.classes_left, report.revision

    def learn(self, vectors, label, if_exists):
        result = self.target.learn_class(vectors, label, if_exists=if_exists)
        return result.label, result.class_id, result.images, result.repeated


class PythonClient(InPython):
    reference = InPython

    def __init__(self, port, _):
        super().__init__(Client(port, baud=4_000_000, retry_s=0.005, timeout_s=30))
        self.close = self.target.close

    def die_soon(self, rng):
        port, sends = self.target._link._port, iter(range(rng.randint(1, 6), 0, -1))

        def send(body):
            Port.send(port, body)
            if next(sends) == 1:
                port.send = None
                self.target.close()
                raise Died

        port.send = send


class InSinglePrecision(InPython):
    def predict(self, vector):
        answer = self.target.predict(vector)
        class_id = NONE if answer.class_id is None else answer.class_id
        numbers = map(float, np.float32([answer.confidence, answer.novelty]))
        return [answer.label, answer.nearest, class_id, *numbers]


class CClient:
    reference = InSinglePrecision

    def __init__(self, port, driver):
        self.firmware = Firmware(driver, port, retry_ms=5, timeout_ms=30_000)
        self.firmware.hello()
        self.close = self.firmware.close

    def die_soon(self, rng):
        self.firmware.run("die_at_write", rng.randint(1, 60))

    def predict(self, vector):
        return self.firmware.predict(*described(floats(vector)))

    def class_ids(self):
        entries = (self.firmware.list(index) for index in range(self.firmware.list(0)[2]))
        return {label: class_id for label, class_id, _ in entries}

    def report(self):
        file_bytes, _, _, classes_left, revision = self.firmware.report()
        return file_bytes, classes_left, revision

    def learn(self, vectors, label, if_exists):
        while True:  # as the example firmware does
            try:
                images = map(floats, vectors)
                return tuple(self.firmware.teach(images, label, Existing[if_exists.upper()]))
            except LessonLost:
                continue

    def forget(self, label):
        self.firmware.forget(label)

    def rename(self, old, new):
        self.firmware.rename(old, new)


def random_command(rng, number, labels):
    (name,) = rng.choices(list(MIX), MIX.values())
    known = rng.choice([*labels, "absent"])
    vectors = cluster(rng.randrange(8), 4, seed=number)
    label = rng.choice([None, known, rng.choice(LABELS)])
    arguments = {
        "predict": (vectors[0],),
        "learn": (vectors, label, rng.choice(["add", "add", "replace", "error"])),
        "forget": (known,),
        "rename": (known, rng.choice(LABELS)),
    }
    return name, arguments.get(name, ())


def outcome(side, name, arguments):
    try:
        return getattr(side, name)(*arguments)
    except LinkError:
        raise
    except EdgeCLError as error:
        return type(error)


@pytest.mark.parametrize(("kind", "commands"), [(PythonClient, 10_000), (CClient, 2_500)])
def test_no_wrong_answer_and_no_lesson_lost_or_doubled(kind, commands, tmp_path, path, driver):
    rng, counts = random.Random(1), Counter()
    local = taught(budget="16KiB", max_classes=8)
    local.save_copy(path)
    reference = kind.reference(local)
    script = Path(__file__).parents[1] / "support/bridge_crashing_server.py"
    with (
        Line(tmp_path) as line,
        subprocess.Popen(
            [sys.executable, script, path, line.server_port, "0.04", "0.04", "0.002"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        line.to_server, line.to_client = noises = [Noise(random.Random(n), 0.02) for n in (2, 3)]
        client = kind(line.client_port, driver)
        for number in range(int(os.environ.get("EDGE_CL_SOAK_COMMANDS", commands))):
            name, arguments = random_command(rng, number, local.labels)
            try:
                if rng.random() < (0.08 if name in CHANGES else 0.002):
                    client.die_soon(rng)
                answer = outcome(client, name, arguments)
            except Died:
                counts["client restarts"] += 1
                client.close()
                client = kind(line.client_port, driver)
                # Nobody heard the answer, so the command may have run: wholly or not at all.
                if path.read_bytes() != encode(local.snapshot()):
                    outcome(reference, name, arguments)
            else:
                assert answer == outcome(reference, name, arguments), (number, name)
                counts[name] += not isinstance(answer, type)
            if name in CHANGES:
                assert path.read_bytes() == encode(local.snapshot()), (number, name)
        client.close()
        counts.update(server.communicate()[0].split())
    counts["damaged bursts"] = sum(noise.faults for noise in noises)
    print(dict(counts))
    assert server.returncode == 0
    expected = [*MIX, "client restarts", "before_save", "after_save", "reply", "damaged bursts"]
    assert all(counts[name] for name in expected), counts
