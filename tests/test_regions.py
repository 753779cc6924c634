"""A region for one call, and several regions of one frame."""

import io
from itertools import repeat

import numpy as np
import pytest
from helpers import cluster, pictures, taught, tiny_onnx
from onnx.helper import set_model_props
from PIL import Image

from edge_cl import BadArgument, BadImage, Extractor, Learner
from edge_cl.inputs.images import MAX_REGIONS, Framing, to_crops, to_pixels
from edge_cl.inputs.resizing import RESAMPLINGS, Resizer

KINDS = 4
SLOTS = [(kind / KINDS, 0, (kind + 1) / KINDS, 1) for kind in range(KINDS)]
TRAYS = np.concatenate([pictures(kind, 9) for kind in range(KINDS)], axis=2)
LABELS = list(map(str, range(KINDS)))


def encoded(array, kind, **options):
    Image.fromarray(array).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture(params=["area", "sampled", "batch of one", "function"])
def extractor(request, tmp_path, tiny):
    if request.param == "function":
        return Extractor.from_function(lambda x: tiny.embed(x), size=32, id="f", resample="area")
    model = tiny_onnx()
    if request.param == "batch of one":
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    else:
        set_model_props(model, {"edge_cl.resample": request.param})
    (tmp_path / "e.onnx").write_bytes(model.SerializeToString())
    return Extractor.load(tmp_path / "e.onnx")


@pytest.fixture
def learner(extractor):
    """Its own region is the last slot."""
    learner = Learner.create(None, extractor, region=SLOTS[-1])
    for label, slot in zip(LABELS, SLOTS, strict=True):
        learner.learn_class(TRAYS[:8], label, region=slot)
    return learner


@pytest.mark.parametrize(
    "image", [TRAYS[8], Image.fromarray(TRAYS[8]), encoded(TRAYS[8], "PNG")], ids=type
)
def test_each_region_is_answered_as_if_it_were_alone(learner, image):
    answers = learner.predict_regions(image, SLOTS * 5)
    assert [answer.nearest for answer in answers] == LABELS * 5
    for answer, slot in zip(answers, SLOTS * 5, strict=True):
        alone = learner.predict(image, region=slot)
        assert (answer.label, answer.novelty) == (
            alone.label,
            pytest.approx(alone.novelty, abs=1e-3),
        )
    assert {a.nearest for a in learner.predict_regions(image, np.array(SLOTS), ["1"])} == {"1"}


def test_a_region_holds_for_one_call(learner):
    assert {answer.nearest for answer in learner.predict_many(TRAYS, region=SLOTS[1])} == {"1"}
    assert {answer.nearest for answer in learner.predict_each(TRAYS, region=SLOTS[2])} == {"2"}
    assert (learner.predict(TRAYS[0]).nearest, learner.region) == ("3", SLOTS[-1])


def test_each_image_of_a_lesson_has_its_own_region(tiny):
    learner = Learner.create(None, tiny, region=SLOTS[0])
    with learner.lesson("part") as lesson:
        lesson.add(TRAYS[0], region=SLOTS[1])
        lesson.add(TRAYS[1])
    with learner.lesson("part") as again:
        again.extend([TRAYS[0]], region=SLOTS[1])
        again.add(TRAYS[1], region=SLOTS[0])
    assert again.result.repeated


def test_regions_follow_the_colour_order(extractor):
    rgb = extractor.embed_regions(TRAYS[0], SLOTS)
    bgr = extractor.embed_regions(TRAYS[0, ..., ::-1].copy(), SLOTS, Framing(color_order="bgr"))
    np.testing.assert_array_equal(rgb, bgr)


@pytest.mark.parametrize("resample", RESAMPLINGS)
def test_a_small_region_of_a_large_jpeg_keeps_its_detail(resample):
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (2048, 512))
    file, resizer = encoded(stripes, "JPEG", quality=95), Resizer(32, 32, resample)
    small = 0.5, 0.5, 0.5 + 1 / 64, 0.5 + 1 / 64
    _, with_others = to_crops(file, resizer, [(0, 0, 1, 1), small], "rgb")
    for found in (with_others, to_pixels(file, resizer, Framing(small))):
        assert np.abs(found[..., 0] - np.int16(stripes[:32, :32])).max() < 16


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        (SLOTS[0], "a list of regions"),
        (None, "a list of regions"),
        ([None], "a list of regions"),
        ("0011", "a list of regions"),
        ([SLOTS[0], (10, 10, 50, 50)], r"fractions.*\(10, 10, 50, 50\)"),
        (repeat(SLOTS[0]), f"at most {MAX_REGIONS:,}"),
    ],
)
def test_bad_regions_are_refused(tiny, regions, cause):
    with pytest.raises(BadArgument, match=cause):
        tiny.embed_regions(TRAYS[0], regions)


def test_no_regions_give_no_answers_and_a_bad_image_is_named(learner):
    assert learner.predict_regions(TRAYS[0], []) == []
    with pytest.raises(BadImage, match=r"missing\.jpg"):
        learner.predict_regions("missing.jpg", SLOTS)


def test_feature_vectors_have_no_regions():
    learner, vectors = taught(), cluster(0, 2)
    for call in (
        lambda: learner.predict(vectors[0], region=SLOTS[0]),
        lambda: learner.predict_regions(vectors[0], SLOTS),
        lambda: learner.learn_class(vectors, region=SLOTS[0]),
    ):
        with pytest.raises(BadArgument, match="takes feature vectors"):
            call()
