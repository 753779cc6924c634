"""Tiny extractors, trained and adapted in seconds."""

import numpy as np
import pytest
from helpers import picture_folders, pictures

from edge_cl import Conflict, EdgeCLError, Extractor, ExtractorMismatch, Learner
from edge_cl.cli import main
from edge_cl.export import default_extractor

torch = pytest.importorskip("torch", reason="needs the [torch] extra")

from edge_cl.export.training import adapt_extractor, glow, networks, train_extractor  # noqa: E402
from edge_cl.export.training.cassle import barlow_twins  # noqa: E402
from edge_cl.export.training.loop import seeded  # noqa: E402

TINY = {"size": 8, "epochs": 70}


def stripes(kind, count, seed=0):
    """The classes differ in direction and width alone, and their colours and phases are random."""
    rng, (y, x) = np.random.default_rng([kind, seed]), np.mgrid[:8, :8]
    waves = np.sin((x, y)[kind % 2] * (1.0, 2.4)[kind // 2] + rng.uniform(0, 7, (count, 1, 1)))
    colours = rng.uniform(30, 60, (count, 1, 1, 3))
    return (waves[..., None] * colours + rng.uniform(60, 190, colours.shape)).astype(np.uint8)


CLASSES = {str(kind): stripes(kind, 25) for kind in range(4)}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return train_extractor(CLASSES, tmp_path_factory.mktemp("base") / "base.onnx", **TINY)


def nearest_mean_accuracy(embed):
    means = np.stack([embed(images).mean(axis=0) for images in CLASSES.values()])
    errors = np.stack([embed(stripes(kind, 25, seed=1)) for kind in range(4)])[:, :, None] - means
    return (np.square(errors).sum(axis=-1).argmin(axis=-1) == np.arange(4)[:, None]).mean()


def test_every_glow_layer_inverts_and_only_the_splits_lose_anything(base):
    x, inverted = torch.randn(5, 3, 8, 8), set()
    for layer in networks.trained(base.checkpoint).module.eval():
        y = layer(x)
        if hasattr(layer, "inverse"):
            assert y.shape != x.shape or not torch.allclose(x, y, atol=1e-2)
            torch.testing.assert_close(layer.inverse(y), x, atol=1e-3, rtol=1e-3)
            inverted.add(type(layer))
        x = y
    assert inverted == {glow.ActNorm, glow.InvertibleConv, glow.AffineCoupling, glow.Squeeze}
    assert x.shape == (5, 256)
    assert 0 <= x.min() < x.max() <= 1


@pytest.mark.parametrize("architecture", networks.ARCHITECTURES)
def test_it_learns_and_its_onnx_matches_torch(architecture, base, tmp_path):
    done = base
    if architecture != "glow":
        done = train_extractor(CLASSES, tmp_path / "x.onnx", architecture=architecture, **TINY)
    with seeded(0):  # the very weights that training started from
        untrained = networks.untrained(architecture, 8)
    embed = Extractor.load(done.export.path).embed
    assert nearest_mean_accuracy(embed) > 0.9
    # Guessing gives 0.25.
    assert nearest_mean_accuracy(lambda images: untrained.features(torch.tensor(images))) < 0.55
    theirs = networks.trained(done.checkpoint).features(torch.tensor(CLASSES["0"]))
    np.testing.assert_allclose(embed(CLASSES["0"]), theirs, atol=1e-4 * theirs.max())


def test_an_interrupted_run_goes_on_to_the_very_same_extractor(base, tmp_path):
    def stop(step):
        if step.epoch == 20:
            raise KeyboardInterrupt

    output, epochs = tmp_path / "x.onnx", []
    with pytest.raises(KeyboardInterrupt):
        train_extractor(CLASSES, output, progress=stop, **TINY)
    with pytest.raises(EdgeCLError, match="not finished"):
        adapt_extractor(tmp_path / "x.pt", stripes(0, 32), tmp_path / "y.onnx")
    saved = (tmp_path / "x.pt").read_bytes()
    for classes, change in ((CLASSES, {"seed": 1}), (CLASSES | {"0": stripes(0, 25, 1)}, {})):
        with pytest.raises(Conflict, match="seed" if change else "images"):
            train_extractor(classes, output, **TINY, **change)
    assert (tmp_path / "x.pt").read_bytes() == saved

    state = torch.get_rng_state()
    done = train_extractor(CLASSES, output, progress=lambda step: epochs.append(step.epoch), **TINY)
    assert (epochs[0], done.losses) == (21, base.losses)
    assert done.export.identity == base.export.identity
    assert torch.equal(torch.get_rng_state(), state)


def test_barlow_twins_wants_agreement_without_redundancy():
    x = torch.randn(4000, 8, generator=torch.Generator().manual_seed(0))
    copies = x[:, :1].repeat(1, 8)
    assert barlow_twins(x, 3 * x + 1) == pytest.approx(0, abs=1e-3)
    assert barlow_twins(x, x.flip(0)) == pytest.approx(1, abs=0.05)
    assert barlow_twins(copies, copies) == pytest.approx(7 * 5e-3, rel=0.01)


def mean_correlation(a, b):
    """Of each feature with its twin. Distillation lets a feature's mean and scale change."""
    a, b = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9) for x in (a, b))
    return (a * b).mean()


def test_adapting_learns_and_with_distillation_keeps_more(base, tmp_path, path):
    field = np.concatenate([pictures(kind, 2) for kind in range(32)])
    old = np.concatenate(list(CLASSES.values()))
    before, forgotten = Extractor.load(base.export.path).embed(old), {}
    # A rate this high makes plain fine-tuning forget within a few seconds.
    run = {"epochs": 15, "learning_rate": 4e-3}
    for distillation in (0, 1):
        output = tmp_path / f"{distillation}.onnx"
        done = adapt_extractor(base.checkpoint, field, output, distillation=distillation, **run)
        assert np.mean(done.losses[-3:]) < 0.8 * done.losses[0]
        forgotten[distillation] = 1 - mean_correlation(Extractor.load(output).embed(old), before)
    assert forgotten[0] > 0.15
    assert forgotten[1] < 0.6 * forgotten[0]
    with pytest.raises(Conflict, match="differs in: distillation"):
        adapt_extractor(base.checkpoint, field, output, distillation=2, **run)
    Learner.create(path, base.export.path)
    with pytest.raises(ExtractorMismatch):
        Learner.open(path, output)


def test_the_camera_preset_adapts_twice_and_keeps_its_8_bits_and_its_views(tmp_path, run):
    field, source = picture_folders(tmp_path / "field", ["a", "b"], count=16), "camera"
    preset = default_extractor("camera")
    identities = {preset.identity}
    for name in ("first.onnx", "second.onnx"):
        (done,), log = run("adapt", source, field, "-o", tmp_path / name, "--epochs", 1, "--json")
        source = done["checkpoint"]
        identities.add(done["identity"])
    assert "epoch 1: loss" in log
    assert (len(identities), done["dim"], done["bytes"]) == (3, preset.dim, preset.file_bytes)
    assert list(done["views"]) == ["meaning", "layout", "texture", "colour"]
    ours, theirs = (each.embed(field) for each in (Extractor.load(done["file"]), preset))
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def test_one_command_trains_on_a_folder(tmp_path, path, run):
    train, output = picture_folders(tmp_path / "train", ["a", "b"]), tmp_path / "x.onnx"
    text, _ = run("train", train, "-o", output, "--size", 8, "--epochs", 2)
    assert all(word in text for word in ("256 features", "agreement", "x.pt"))
    run("learn", path, train, "--extractor", output)
    assert Learner.open(path).predict(train / "b/0.png").nearest == "b"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train one -o x.onnx", "2 classes or more"),
        ("train two -o x.onnx --size 33", "size is one of"),
        ("train two -o x.onnx --epochs 0", "epochs"),
        ("train two -o x.pt", "ends in .onnx"),
        ("train two -o taken.onnx", "already exists"),
        ("train two -o other.onnx", "cannot read the checkpoint"),
        ("train two -o missing/x.onnx", "cannot write"),
        ("adapt default two -o x.onnx", "at least 32 images"),
        ("adapt default two -o x.onnx --size 96", "its own size"),
        ("adapt default two -o x.onnx --distillation -1", "distillation"),
        ("adapt taken.onnx two -o x.onnx", "cannot be trained"),
        ("adapt other.pt two -o x.onnx", "cannot read the checkpoint"),
        ("export other.pt -o x.onnx", "torch.nn.Module"),
    ],
)
def test_refusals_come_first_and_change_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture_folders(tmp_path / "one", ["a"], 2), picture_folders(tmp_path / "two", ["a", "b"], 2)
    (tmp_path / "taken.onnx").write_bytes(b"mine")
    torch.save({"weights": torch.ones(2)}, tmp_path / "other.pt")
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    assert main(words.split())
    assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before
