"""Damaged files, and files that lie behind a valid checksum."""

import math
import os
import random
import struct
import tracemalloc
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import cluster, probes, taught, tiny_onnx

from edge_cl import (
    CorruptModel,
    EdgeCLError,
    Extractor,
    ExtractorMismatch,
    Learner,
    NewerFormat,
)
from edge_cl.methods import METHODS, SIZINGS
from edge_cl.model.file_format import HEADER_BYTES, VERSION, decode, encode
from edge_cl.model.history import Ids, Lineage, Taught
from edge_cl.model.state import Calibration, Weights
from edge_cl.quantization import Quantized
from edge_cl.storage.store import Store, parse

ROUNDS = int(os.environ.get("EDGE_CL_FUZZ_ROUNDS", 1000))  # for each method
FLOATS = (0.0, -0.0, -1.0, 1e-45, 1e-20, 15.9, 9e4, 1e20, 3e38, math.inf, math.nan)
ODD_VALUES = [
    *(struct.pack("<f", value) for value in FLOATS),
    *(struct.pack("<f", value)[2:] for value in FLOATS),  # as a scale
    *(struct.pack("<H", value) for value in (0, 1, 2, 255, 256, 1024, 16384, 0x7BFF, 0xFFFF)),
    *(struct.pack("<I", value) for value in (0, 1, 2**30, 2**31 - 1, 2**32 - 2, 2**32 - 1)),
    *(bytes([value]) for value in (0, 1, 2, 4, 6, 8, 9, 255)),
]


@pytest.fixture(params=METHODS)
def sample(request):
    return (Path(__file__).parents[1] / f"formats/v{VERSION}-{request.param}.ecl").read_bytes()


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def is_refused(path):
    with suppress(CorruptModel):
        Learner.open(path, read_only=True)
        return False
    return True


def test_every_truncation_and_every_flipped_bit_is_refused(path, sample):
    path.write_bytes(sample)
    assert not is_refused(path)
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(sample):
            for bit in range(8):
                os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), position)
                assert is_refused(path), (position, bit)
            os.pwrite(file.fileno(), bytes([byte]), position)
        for size in [len(sample) + 1, *reversed(range(len(sample)))]:
            file.truncate(size)
            assert is_refused(path), size
    print(f"flipped bits {8 * len(sample)}, truncations {len(sample)}")


def test_every_truncation_is_refused_even_with_a_right_checksum(sample):
    for size in range(len(sample) - 4):
        with pytest.raises(CorruptModel):
            parse(sealed(sample[:size]), Path(), SIZINGS)


def with_first(model, **changes):
    return replace(model, classes=(replace(model.classes[0], **changes), *model.classes[1:]))


def with_mean(model, change):
    mean, *others = (weights := model.classes[0].weights[0]).matrices
    return with_first(model, weights=(replace(weights, matrices=(change(mean), *others)),))


def with_scale(value):
    half = struct.pack("<f", value)[2:]
    return lambda model: with_mean(model, lambda mean: replace(mean, data=half + mean.data[2:]))


LIES = {
    "width": lambda m: replace(m, views=(65535,)),
    "another width": lambda m: replace(m, views=(16384,), budget_bytes=2**30),
    "budget below the file": lambda m: replace(m, budget_bytes=500),
    "budget": lambda m: replace(m, budget_bytes=2**32 - 1),
    "room for too few": lambda m: replace(m, max_classes=1),
    "rank": lambda m: replace(m, plan=m.plan._replace(shared_rank=65535), budget_bytes=2**30),
    "rank of an empty model": lambda m: replace(
        m,
        views=(16384,),
        plan=m.plan._replace(shared_rank=1024),
        budget_bytes=2**30,
        shared=(),
        classes=(),
    ),
    "bits": lambda m: replace(m, plan=m.plan._replace(mean_bits=200), budget_bytes=2**30),
    "region": lambda m: replace(m, region=(0, 0, math.nan, 1)),
    "calibration": lambda m: replace(m, calibration=Calibration(sharpness_losses=(6e4, -6e4) * 12)),
    "spread": lambda m: replace(m, calibration=Calibration(spread=0.0)),
    "views in use": lambda m: replace(m, plan=m.plan._replace(views=2)),
    "id not yet given": lambda m: replace(m, next_id=0),
    "same id twice": lambda m: with_first(m, id=m.classes[1].id),
    "same label twice": lambda m: with_first(m, label=m.labels[1]),
    "escape code": lambda m: with_first(m, label="\x1b[2J"),
    "more lessons than images": lambda m: with_first(m, lessons=Lineage((Taught(1, 999, 1),))),
    "lesson without images": lambda m: with_first(m, lessons=Lineage((Taught(1, 0, 1),))),
    "horizon": lambda m: with_first(m, lessons=Lineage((), 999)),
    "retired id not yet given": lambda m: replace(m, retired_ids=Ids.of([m.next_id])),
    "range of ids": lambda m: replace(m, id_range=range(2**32)),
    "no images": lambda m: with_first(m, images=0),
    "distances": lambda m: with_first(
        m, distances=(replace(m.classes[0].distances[0], deviation=math.inf),)
    ),
    "no weights": lambda m: with_first(m, weights=(Weights(),)),
    "empty mean": lambda m: with_mean(m, lambda _: Quantized(0, m.dim, 8, b"")),
    "NaN scale": with_scale(math.nan),
    "infinite scale": with_scale(math.inf),
    "huge scale": with_scale(1e30),
}


def assert_refused_in_little_memory(path):
    tracemalloc.start()
    try:
        assert is_refused(path)
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("lie", LIES)
def test_a_right_checksum_does_not_excuse_absurd_contents(path, sample, lie):
    path.write_bytes(encode(LIES[lie](decode(sample))))
    assert_refused_in_little_memory(path)


def test_a_matrix_of_a_quarter_billion_values_is_not_allocated(path, sample):
    giant = struct.pack("<BBHH", 1, 0, 4095 + (8 << 12), 65535)
    path.write_bytes(sealed(sample[: HEADER_BYTES - 4] + giant))
    assert_refused_in_little_memory(path)


@pytest.mark.parametrize(("start", "size"), [(b"RIFF", 2**29), (b"\x89ECL", 2**31)])
def test_a_huge_file_is_not_read(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)
    assert_refused_in_little_memory(path)


def test_a_newer_format_has_its_own_message(path):
    path.write_bytes(sealed(b"\x89ECL" + struct.pack("<H", VERSION + 1) + b"laid out anew"))
    with pytest.raises(NewerFormat, match=rf"model\.ecl.*format {VERSION + 1}.*upgrade"):
        Learner.open(path)


def test_another_extractor_has_its_own_message(tmp_path, path, tiny):
    Learner.create(path, tiny)
    (beside,) = tmp_path.glob("*.onnx")
    other = tiny_onnx(seed=1).SerializeToString()
    for data in (beside.read_bytes()[:-100], b"", other):
        beside.write_bytes(data)
        with pytest.raises(ExtractorMismatch, match=f"copy {beside.name} there"):
            Learner.open(path)
    for extractor in (beside, Extractor.vectors(tiny.dim)):
        with pytest.raises(ExtractorMismatch, match="this is another one"):
            Learner.open(path, extractor)


def test_a_damaged_file_is_neither_merged_nor_restored(path):
    learner, other = taught(path), path.with_name("other.ecl")
    before = path.read_bytes()
    other.write_bytes(before[:500] + b"?" + before[501:])
    for call in (lambda: learner.merge(other), lambda: learner.restore(other.read_bytes())):
        with pytest.raises(CorruptModel, match="checksum is wrong"):
            call()
    assert path.read_bytes() == before


def mutated(sample, chance):
    body = bytearray(sample[:-4])
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        # The settings and the plan are few bytes that decide much.
        at = chance.randrange(86 if chance.random() < 0.2 else len(body)) % len(body)
        source, size = chance.randrange(len(body)), chance.randrange(1, 40)
        match chance.randrange(10):
            case 0:
                body[at : at + chance.choice([0, size, 2 * size])] = body[source : source + size]
            case 1 | 2:
                body[at] ^= 1 << chance.randrange(8)
            case 3:
                body[at : at + size] = chance.randbytes(size)
            case _:
                value = chance.choice(ODD_VALUES)
                body[at : at + len(value)] = value
    return sealed(body)


def use(model, chance):
    """Whatever opens must work: finite answers, and changes that are made or cleanly refused."""
    extractor = Extractor(bytes.fromhex(model.extractor_identity), model.dim)
    learner = Learner(Store(model, None, SIZINGS), extractor, "rgb", 0.94)
    vectors, first = cluster(0, 4, seed=7, dim=model.dim), model.labels[0]
    changes = [
        lambda: learner.learn_class(vectors, "new", steps=1),
        lambda: learner.learn_class(vectors, first, steps=1),
        lambda: learner.learn_unlabeled(vectors),
        lambda: learner.forget(first),
        lambda: learner.resize(max_classes=12),
    ]
    for change in (lambda: None, chance.choice(changes)):
        with suppress(EdgeCLError):
            change()
        for answer in learner.predict_many(probes(4, model.dim)[::4]):
            assert 0 <= answer.confidence <= 1
            assert math.isfinite(answer.novelty)
    parse(encode(learner.snapshot()), Path(), SIZINGS)


def test_fuzzed_files_are_refused_or_work(sample):
    chance, outcomes = random.Random(0), Counter()
    for _ in range(ROUNDS):
        try:
            model = parse(mutated(sample, chance), Path(), SIZINGS)
        except (CorruptModel, NewerFormat):
            outcomes["refused"] += 1
        else:
            outcomes["opened"] += 1
            use(model, chance)
    print(f"fuzzed files: refused {outcomes['refused']}, opened {outcomes['opened']}")
    assert min(outcomes["refused"], outcomes["opened"]) > ROUNDS / 10
