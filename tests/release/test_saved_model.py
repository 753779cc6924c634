"""A full model of images, as release 0.1.0 saved it: every class packed, the shared layer settled.

tests/formats/make_images.py wrote it, with the answers that the release gave.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from textures import mixture, texture, textures

from edge_cl import BudgetExceeded, Learner

SAMPLE = Path(__file__).parents[1] / "formats/v1-images.ecl"
CLASS_IDS = {f"texture {kind}": kind for kind in range(12)}


@pytest.fixture
def learner(path, fast):
    return Learner.open(shutil.copyfile(SAMPLE, path), fast)


def test_the_file_is_the_one_that_the_release_wrote():
    digest = hashlib.sha256(SAMPLE.read_bytes()).hexdigest()
    assert digest == "8e689103ec93d660266d392d1893edcc7928c4ea5d7966c1522d4f701544d777"


def test_it_opens_whole_and_is_not_rewritten(learner, path):
    report = learner.memory_report().to_dict()
    assert learner.class_ids == CLASS_IDS
    assert learner.region == (0.1, 0, 0.9, 1)
    assert [each["images"] for each in report["classes"]] == [20] * 12
    assert (report["budget_bytes"], report["max_classes"]) == (40 * 1024, 12)
    assert (report["revision"], report["classes_left"]) == (24, 0)
    assert report["file_bytes"] == SAMPLE.stat().st_size
    learner.predict(texture(0, 100))
    learner.close()
    assert path.read_bytes() == SAMPLE.read_bytes()


def test_it_answers_as_recorded(learner):
    for expected in map(json.loads, SAMPLE.with_suffix(".jsonl").read_text().splitlines()):
        answer = learner.predict(mixture(expected["kinds"], expected["number"]))
        for name in ("label", "class_id", "nearest"):
            assert getattr(answer, name) == expected[name], expected
        assert answer.confidence == pytest.approx(expected["confidence"], abs=1e-2), expected
        assert dict(answer.top(3)) == pytest.approx(expected["top"], abs=1e-2)


def test_it_goes_on_learning_inside_its_budget(learner, path, fast):
    assert learner.learn_class(textures(3, range(20)), "texture 3").repeated
    with pytest.raises(BudgetExceeded):
        learner.learn_class(textures(12, range(3)), "texture 12")
    learner.learn_class(textures(0, range(20, 30)), "texture 0")
    learner.forget("texture 11")
    assert learner.learn_class(textures(12, range(20)), "texture 12").class_id == 12
    assert path.stat().st_size <= 40 * 1024

    reopened, kinds = Learner.open(path, fast), [*range(11), 12]
    answers = reopened.predict_many(texture(kind, 100) for kind in kinds)
    assert [answer.label for answer in answers] == [f"texture {kind}" for kind in kinds]
    assert reopened.memory_report().to_dict()["classes"][0]["images"] == 30
