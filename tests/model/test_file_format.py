"""Files of every format version keep their meaning. tests/formats/make.py writes the samples."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import cluster

from edge_cl import Learner
from edge_cl.methods import METHODS
from edge_cl.methods.residual.packing import Form, views_of
from edge_cl.model.file_format import VERSION, decode, encode

FOLDER = Path(__file__).parents[1] / "formats"
SAMPLES = [FOLDER / f"v{n}-{method}.ecl" for n in range(1, VERSION + 1) for method in METHODS]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_sample_answers_as_it_did_and_goes_on_learning(path, sample):
    learner = Learner.open(shutil.copyfile(sample, path))
    for expected in map(json.loads, sample.with_suffix(".jsonl").read_text().splitlines()):
        answer = learner.predict(expected.pop("vector"))
        assert dict(answer.top(9)) == pytest.approx(expected.pop("top"), rel=1e-2, abs=1e-5)
        for name in ("confidence", "novelty"):
            expected[name] = pytest.approx(expected[name], abs=1e-2)
        if sample.name.startswith("v1"):  # Novelty has had another scale since.
            expected["novelty"] = answer.novelty
        assert answer.to_dict() == expected
    vectors = cluster(9, 21, dim=learner.extractor.dim)
    assert learner.learn_class(vectors[1:], "new").class_id > 7
    assert Learner.open(path).predict(vectors[0]).nearest == "new"


@pytest.mark.parametrize("method", METHODS)
def test_reading_and_writing_gives_the_same_bytes(method):
    data = (FOLDER / f"v{VERSION}-{method}.ecl").read_bytes()
    assert encode(decode(data)) == data


@pytest.mark.parametrize("sample", sorted(FOLDER.glob("v1-*.ecl")), ids=lambda sample: sample.stem)
def test_an_old_file_does_not_grow_in_the_new_format(sample):
    model = decode(sample.read_bytes())
    assert len(encode(model)) <= sample.stat().st_size
    assert decode(encode(model)) == model


@pytest.mark.parametrize("step", [1, 3, 2**27])
def test_the_retired_ids_of_an_old_file_stay_retired_and_take_no_more_room(step):
    data, ids = (
        bytearray((FOLDER / "v1-residual.ecl").read_bytes()),
        range(99, 99 + 16 * step, step),
    )
    struct.pack_into("<I", data, 80, ids.stop)
    struct.pack_into("<B16I", data, 311, 16, *ids)
    struct.pack_into("<I", data, len(data) - 4, zlib.crc32(data[:-4]))
    model = decode(bytes(data))
    assert all(each in model.retired_ids for each in (50, *ids))
    assert step == 1 or ids[-1] - 1 not in model.retired_ids
    assert len(encode(model)) <= len(data)


def test_the_residual_sample_holds_every_form():
    model = decode((FOLDER / f"v{VERSION}-residual.ecl").read_bytes())
    assert {views_of(record)[0].form for record in model.classes} == set(Form)


@pytest.mark.parametrize("method", METHODS)
def test_the_bytes_are_where_the_documentation_says(method):
    """A second reader, written from docs/file-format.md alone."""
    data = (FOLDER / f"v{VERSION}-{method}.ecl").read_bytes()
    model, offset = decode(data), 290

    def take(layout):
        nonlocal offset
        offset += struct.calcsize(layout)
        return struct.unpack_from(layout, data, offset - struct.calcsize(layout))

    def check_weights(weights):
        assert take("<BB") == (len(weights.matrices) + 16 * weights.flags, len(weights.numbers))
        for matrix in weights.matrices:
            both, width = take("<HH")
            bits, rows = divmod(both, 4096)
            scales = [struct.unpack("<f", b"\0\0" + take("2s")[0])[0] for _ in range(rows)]
            stream = int.from_bytes(take(f"{(rows * width * bits + 7) // 8}s")[0], "little")
            codes = np.array([(stream >> n * bits) % 2**bits for n in range(rows * width)])
            values = (codes - (2**bits - 1) / 2) * np.repeat(scales, width)
            np.testing.assert_array_equal(values, matrix.values().ravel())
        assert take(f"<{len(weights.numbers)}f") == weights.numbers

    assert data[:7] == b"\x89ECL\2\0" + bytes([list(METHODS).index(method)])
    assert struct.unpack_from("<H", data, 9) == (model.dim,)
    assert struct.unpack_from("<IH", data, 59) == (model.budget_bytes, model.max_classes)
    assert struct.unpack_from("<HBHBB", data, 65) == model.plan[:5]
    assert struct.unpack_from("<QIH", data, 72) == (
        model.revision,
        model.next_id,
        len(model.labels),
    )
    assert struct.unpack_from("<B6H", data, 86) == (1, model.dim, 0, 0, 0, 0, 0)
    assert struct.unpack_from("<24e", data, 113) == model.calibration.sharpness_losses
    assert data[161] == 2 * len(model.recent_lessons)
    check_weights(*model.shared)
    for record in model.classes:
        class_id, images, _, size = take("<IIIB")
        assert (class_id, images) == (record.id, record.images)
        assert take(f"{size}s") == (record.label.encode(),)
        assert take("<ee") == (record.distances[0].mean, record.distances[0].deviation)
        check_weights(*record.weights)

    def number():
        (byte,) = take("B")
        return byte if byte < 128 else byte - 128 + 128 * number()

    start = offset
    assert [number() for _ in range(5)] == [8, 992, 1, 5, 3]  # ids 8 to 999; 5, 6 and 7 retired
    marks, listed = number(), number()
    assert take(f"<{marks}I") == model.forgotten and marks == 3
    assert listed == (method == "residual")
    for _ in range(listed):
        assert [number() for _ in range(3)] == [0, 0, 2]  # the first class has two lessons
        for lesson in model.classes[0].lineage.lessons:
            flags = 2 * bool(lesson.shift)
            assert (*take("<I"), number(), number()) == (
                lesson.digest,
                4 * lesson.size + flags,
                lesson.clock,
            )
        assert take("10s") == (lesson.shift.data,)
    offset = max(offset, start + 65)
    assert data[offset:] == struct.pack("<I", zlib.crc32(data[:offset]))
