from contextlib import suppress

import huggingface_hub
import numpy as np
import onnx
import pytest
from helpers import DIM, pictures, taught, tiny_onnx

from edge_cl import BadArgument, BadExtractor, BadImage, Extractor, ExtractorMismatch, Learner
from edge_cl.export import default_extractor
from edge_cl.extractors.identity import onnx_identity
from edge_cl.extractors.seal import file_identity, sealed


def identity(model):
    return onnx_identity(model.SerializeToString())


def test_identity_ignores_how_a_file_was_saved():
    model = tiny_onnx()
    model.producer_name, model.doc_string, model.ir_version = "other", "notes", 9
    model.graph.node[2].name = "named"
    model.graph.node[2].input[1] = "renamed"
    weights = onnx.numpy_helper.to_array(model.graph.initializer.pop())
    typed = onnx.helper.make_tensor(
        "renamed", onnx.TensorProto.FLOAT, weights.shape, weights.ravel()
    )
    model.graph.initializer.append(typed)
    onnx.helper.set_model_props(model, {"author": "anyone"})
    assert identity(model) == identity(tiny_onnx())


def test_identity_follows_weights_structure_and_preprocessing():
    resampled, rewired, flipped = tiny_onnx(), tiny_onnx(), tiny_onnx()
    onnx.helper.set_model_props(resampled, {"edge_cl.resample": "bicubic"})
    rewired.graph.node[3].op_type = "Abs"
    flipped.graph.node[0].attribute[0].ints[:] = [0, 3, 2, 1]
    models = [tiny_onnx(), tiny_onnx(seed=1), tiny_onnx(side=16), resampled, rewired, flipped]
    assert len(set(map(identity, models))) == len(models)


def test_a_model_refuses_any_other_extractor(path, tiny):
    Learner.create(path, tiny, copy_extractor=False)
    onnx.save(tiny_onnx(seed=1), path.with_name("other.onnx"))
    path.with_name("broken.onnx").write_bytes(b"\xff" * 9)
    for wrong in (None, path.with_name("other.onnx"), Extractor.vectors(tiny.dim)):
        with pytest.raises(ExtractorMismatch, match=tiny.identity[:8]):
            Learner.open(path, wrong)
    assert Learner.open(path, tiny.path).extractor.identity == tiny.identity


def test_vector_extractors_differ_by_id(path):
    taught(path)
    with pytest.raises(ExtractorMismatch):
        Learner.open(path, Extractor.vectors(DIM, id="another sensor"))


def test_embed(tiny):
    features = tiny.embed(pictures(0, 5))
    assert (features.shape, features.dtype, tiny.embed([]).shape) == ((5, 64), np.float32, (0, 64))


@pytest.mark.parametrize("content", [b"", b"hello", tiny_onnx().SerializeToString()[:-40]])
def test_files_that_are_not_onnx(tmp_path, content):
    (tmp_path / "x.onnx").write_bytes(content)
    with pytest.raises(BadExtractor, match=r"x\.onnx"):
        Extractor.load(tmp_path / "x.onnx")


def test_a_network_without_its_preprocessing_is_refused(tmp_path):
    model = tiny_onnx()
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, tmp_path / "float.onnx")
    with pytest.raises(BadExtractor, match="takes uint8 pixels"):
        Extractor.load(tmp_path / "float.onnx")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_CL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_damaged_cache_is_rebuilt_to_the_same_identity(accurate, empty_cache):
    empty_cache.mkdir()
    (empty_cache / "accurate.onnx").write_bytes(accurate.path.read_bytes()[:99_999])
    assert default_extractor("accurate").identity == accurate.identity


def test_offline_the_error_gives_steps_that_work(accurate, empty_cache, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(BadExtractor, match="edge-cl export accurate") as error:
        default_extractor("accurate")
    assert str(empty_cache / "accurate.onnx") in str(error.value)
    empty_cache.mkdir()
    (empty_cache / "accurate.onnx").write_bytes(accurate.path.read_bytes())
    assert default_extractor("accurate").identity == accurate.identity


def test_other_weights_are_refused(empty_cache, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: __file__)
    with pytest.raises(BadExtractor, match="wrong checksum"):
        default_extractor("accurate")


def test_an_unknown_preset():
    with pytest.raises(BadArgument, match="accurate"):
        default_extractor("best")


def test_a_seal_gives_the_identity_without_reading_the_graph(tmp_path, monkeypatch):
    model, file = tiny_onnx(), tmp_path / "sealed.onnx"
    file.write_bytes(sealed(model.SerializeToString()))
    onnx.checker.check_model(file)
    expected = identity(model).hex()
    monkeypatch.setattr("edge_cl.extractors.identity.onnx_identity", None)
    assert Extractor.load(file).identity == expected


def test_a_sealed_file_that_was_edited_or_damaged_gets_its_true_identity(tmp_path):
    data, file = sealed(tiny_onnx().SerializeToString()), tmp_path / "sealed.onnx"
    edited = onnx.load_from_string(data)
    edited.graph.node[3].op_type = "Abs"
    onnx.save(edited, file)
    assert file_identity(file) == identity(edited) != identity(tiny_onnx())
    for position in range(0, len(data), 7):
        damaged = bytearray(data)
        damaged[position] ^= 1
        file.write_bytes(damaged)
        with suppress(BadExtractor):
            assert file_identity(file) == onnx_identity(bytes(damaged))


def test_weights_in_another_file_are_refused(tmp_path):
    onnx.save(tiny_onnx(), tmp_path / "x.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(BadExtractor, match="another file"):
        Extractor.load(tmp_path / "x.onnx")


def test_a_stream_gives_the_same_features_on_any_number_of_threads(tiny):
    frames = pictures(0, 50)
    np.testing.assert_array_equal(*(tiny.with_threads(n).embed(frames) for n in (1, 3)))


@pytest.mark.parametrize("threads", [1, 3])
def test_attempts_go_on_past_unreadable_images(tiny, threads):
    frames = pictures(0, 2)
    found = list(tiny.with_threads(threads).attempts([b"?", frames[0], np.ones(3), frames[1]]))
    assert [type(result) for result in found[::2]] == [BadImage, BadImage]
    np.testing.assert_array_equal([result.features for result in found[1::2]], tiny.embed(frames))
