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
    """Shuffled, because the file keeps a class's images in runs of one kind."""
    arrays = dict(np.load(data / "cifar100_resnet34.npz"))
    order = np.random.default_rng(0).permutation(len(arrays["train"]))
    return arrays | {name: arrays[name][order] for name in ("train", "train_labels")}


def test_digits_from_raw_pixels():
    x, y = load_digits(return_X_y=True)
    learner = Learner.create(None, Extractor.vectors(64), budget="16KiB", max_classes=10)
    assert accuracy(learn_each(learner, x[::2], y[::2]), x[1::2], y[1::2]) >= 96


def test_digits_through_the_extractor(fast):
    digits = load_digits()
    images, y = digits.images / 16, digits.target
    learner = learn_each(Learner.create(None, fast), images[::2], y[::2], images=30)
    assert accuracy(learner, images[1::6], y[1::6]) >= 88


@pytest.mark.parametrize(("budget", "floor"), [("64KiB", 67.5), ("256KiB", 72.0), ("1MiB", 73.5)])
def test_cifar100_one_class_at_a_time(cifar, budget, floor):
    learner = Learner.create(None, Extractor.vectors(512), budget=budget)
    learn_each(learner, cifar["train"], cifar["train_labels"])
    assert accuracy(learner, cifar["test"], cifar["test_labels"]) >= floor


def test_small_classes_do_not_starve_beside_large_ones(cifar):
    x, y = cifar["train"], np.unique(cifar["train_labels"], return_inverse=True)[1]
    learner = Learner.create(None, Extractor.vectors(512))
    for label in range(100):
        learner.learn_class(x[y == label][: 5 if label % 2 else 500], str(label))
    test_y = np.unique(cifar["test_labels"], return_inverse=True)[1]
    assert accuracy(learner, cifar["test"][test_y % 2 == 1], test_y[test_y % 2 == 1]) >= 40


def test_five_labelled_images_then_a_hundred_unlabelled(cifar):
    x, y, test = cifar["train"], cifar["train_labels"], (cifar["test"], cifar["test_labels"])
    learner = learn_each(Learner.create(None, Extractor.vectors(512)), x, y, images=5)
    before = accuracy(learner, *test)
    learner.learn_unlabeled(np.vstack([x[y == label][5:105] for label in np.unique(y)]))
    assert before >= 45
    assert accuracy(learner, *test) >= before + 6


def test_confidence_means_what_it_says(cifar):
    learner = Learner.create(None, Extractor.vectors(512))
    learn_each(learner, cifar["train"], cifar["train_labels"], images=20)
    answers = learner.predict_many(cifar["test"])
    right = np.array([answer.nearest for answer in answers]) == cifar["test_labels"].astype(str)
    confidence = np.array([answer.confidence for answer in answers])
    gaps = np.bincount((confidence * 9.99).astype(int), right - confidence)
    assert np.abs(gaps).sum() / len(answers) <= 0.05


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
