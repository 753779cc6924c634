import numpy as np
import pytest
from skimage import data as photos

from edge_cl.export.presets import REPOSITORY
from edge_cl.flows.adam import Adam
from edge_cl.flows.gaussian import AffineLayer

torch = pytest.importorskip("torch", reason="needs the [torch] extra")
rng = np.random.default_rng(0)


def test_a_layer_gives_the_likelihood_of_a_dense_gaussian():
    x, factor = rng.standard_normal((30, 8)) * 2, rng.standard_normal((3, 8))
    layer = AffineLayer.whitening(factor, 1.0)
    ours = layer.log_det - np.square(layer.forward(x)).sum(axis=1) / 2 - 4 * np.log(2 * np.pi)
    covariance = torch.tensor(np.eye(8) + factor.T @ factor)
    gaussian = torch.distributions.MultivariateNormal(0 * covariance[0], covariance)
    np.testing.assert_allclose(ours, gaussian.log_prob(torch.tensor(x)))


def test_adam_takes_the_same_steps():
    ours = rng.standard_normal((4, 5))
    theirs = torch.tensor(ours, requires_grad=True)
    adam, reference = Adam([ours]), torch.optim.Adam([theirs], lr=0.03)
    for _ in range(100):
        adam.step([np.cos(ours) + 0.2 * ours], [0.03])
        reference.zero_grad()
        (theirs.sin() + 0.1 * theirs**2).sum().backward()
        reference.step()
    np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=1e-10)


def test_the_accurate_preset_gives_timms_features(accurate):
    timm = pytest.importorskip("timm")
    model = timm.create_model(REPOSITORY.removeprefix("timm/"), pretrained=True).eval()
    config = model.pretrained_cfg
    pixels = np.stack([photos.astronaut()[:224, 100:324], photos.coffee()[100:324, 150:374]])
    x = (torch.tensor(pixels) / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])
    with torch.no_grad():
        expected = model.forward_features(x.permute(0, 3, 1, 2)).mean((2, 3))
    np.testing.assert_allclose(accurate.embed(pixels), expected.numpy(), atol=2e-4)
