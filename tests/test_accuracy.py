"""Accuracy floors on real images."""

import json

import numpy as np
import pytest
from helpers import accuracy
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from edge_cl import Extractor, Learner
from edge_cl.cli import main


def learn_each(learner, x, y, images=None):
    for label in np.unique(y):
        learner.learn_class(x[y == label][:images], str(label))
    return learner


@pytest.fixture(scope="module")
def cifar(data):
    return dict(np.load(data / "cifar100_resnet34.npz"))


def test_digits_from_raw_pixels():
    x, y = load_digits(return_X_y=True)
    learner = Learner.create(None, Extractor.vectors(64), budget="16KiB", max_classes=10)
    assert accuracy(learn_each(learner, x[::2], y[::2]), x[1::2], y[1::2]) >= 96


def test_digits_through_the_extractor(accurate):
    digits = load_digits()
    images, y = digits.images / 16, digits.target
    learner = learn_each(Learner.create(None, accurate), images[::2], y[::2], images=30)
    assert accuracy(learner, images[1::6], y[1::6]) >= 88


@pytest.mark.parametrize(("budget", "floor"), [("256KiB", 71.0), ("1MiB", 72.5)])
def test_cifar100_one_class_at_a_time(cifar, budget, floor):
    learner = Learner.create(None, Extractor.vectors(512), budget=budget)
    learn_each(learner, cifar["train"], cifar["train_labels"])
    assert accuracy(learner, cifar["test"], cifar["test_labels"]) >= floor


def test_flowers_from_the_command_line_against_shrinkage_lda(data, path, capsys):
    assert main(["learn", str(path), str(data / "flowers/train")]) == 0
    capsys.readouterr()
    assert main(["predict", str(path), str(data / "flowers/test"), "--json"]) == 0
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    ours = np.mean([f"/{answer['nearest']}/" in answer["image"] for answer in answers])

    def split(name):
        files = sorted(data.glob(f"flowers/{name}/*/*.jpg"))
        return Learner.open(path).extractor.embed(files), [file.parent.name for file in files]

    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(*split("train"))
    assert ours >= lda.score(*split("test")) - 0.01
