"""Extractors from PyTorch modules and timm names."""

import numpy as np
import pytest
from PIL import Image
from skimage import data as photos

from edge_cl import BadArgument, BadExtractor, Extractor
from edge_cl.export import export_extractor

torch = pytest.importorskip("torch", reason="needs the [torch] extra")
timm, torchvision, nn = pytest.importorskip("timm"), pytest.importorskip("torchvision"), torch.nn


@pytest.fixture
def output(tmp_path):
    return tmp_path / "ours.onnx"


def assert_matches(output, features, side, mean, std):
    pixels = np.array(Image.fromarray(photos.chelsea()).resize((side, side)))
    x = torchvision.transforms.functional.to_tensor(pixels)
    with torch.no_grad():
        theirs = features(torchvision.transforms.functional.normalize(x, mean, std)[None]).numpy()
    ours = Extractor.load(output).embed(pixels)
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_a_timm_name_brings_its_weights_and_preprocessing(output, run):
    name = "mobilenetv3_small_100.lamb_in1k"
    (done,), _ = run("export", name, "-o", output, "--json")
    network = timm.create_model(name, pretrained=True).eval()
    mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    assert_matches(output, lambda x: network.forward_features(x).mean((2, 3)), 224, mean, std)
    assert (done["dim"], done["preprocessing"]["resample"]) == (576, "bicubic")
    assert done["multiply_adds"] == pytest.approx(55e6, rel=0.03)


def test_a_transformer_gives_its_class_token(output):
    network = timm.create_model("vit_tiny_patch16_224", img_size=32, depth=1).eval()
    export_extractor(network, output, size=32)
    assert_matches(output, lambda x: network.forward_features(x)[:, 0], 32, 0.5, 0.5)


def test_a_torchvision_classifier_is_left_as_it_was_and_no_path_leaks(output):
    network = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4).train()
    with pytest.raises(BadArgument, match="state size and mean and std"):
        export_extractor(network, output)
    export_extractor(network, output, size=32, mean=0.4, std=0.3)
    assert network.training
    assert network.bn1.num_batches_tracked == 0
    assert b"resnet.py" not in output.read_bytes()
    network.fc = nn.Identity()
    assert_matches(output, network.eval(), 32, 0.4, 0.3)


class Named(nn.Conv2d):
    def forward(self, x):
        maps = super().forward(x).relu()
        return {"hidden": maps.flatten(2).mT, "pooled": maps.mean((2, 3)), "nothing": None}


def test_a_module_that_returns_a_dictionary(output):
    network = Named(3, 8, 3)
    export_extractor(network, output, size=16, mean=0, std=1)
    assert_matches(output, lambda x: network(x)["pooled"], 16, 0, 1)


class Branching(nn.Module):
    def forward(self, x):
        return x.mean((2, 3)) if x.sum() > 0 else x.amax((2, 3))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("resnet81", "no timm name"),
        ("resnet18.none", "no weights named"),
        (42, "torch.nn.Module"),
        (nn.Linear(5, 5), "fails on"),
        (Branching(), "cannot convert"),
    ],
)
def test_refusals(source, message, output):
    with pytest.raises((BadArgument, BadExtractor), match=message):
        export_extractor(source, output, size=8, mean=0, std=1)
    assert not output.exists()
