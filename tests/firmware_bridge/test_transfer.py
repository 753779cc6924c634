"""Downloading and uploading a model."""

import pytest
from helpers import cluster, probes, taught

from edge_cl import (
    BudgetExceeded,
    Conflict,
    CorruptModel,
    ExtractorMismatch,
    Learner,
    ModelExists,
)
from edge_cl.firmware_bridge.protocol import CHUNK, REQUEST, Command


class Interrupted(Exception):
    pass


def halfway(so_far, total):
    if so_far > total / 2:
        raise Interrupted


@pytest.fixture
def client(bench, path):
    taught(path)
    return bench.serve(path).client(baud=4800)  # which makes the chunks small


@pytest.fixture
def other(tmp_path):
    taught(tmp_path / "other.ecl", classes=5)
    return tmp_path / "other.ecl"


def test_a_download_resumes(bench, client, path, tmp_path):
    copy, arrived = tmp_path / "copy.ecl", []
    with pytest.raises(Interrupted):
        client.download(copy, halfway)
    assert not copy.exists()
    bench.restart()
    client.download(copy, lambda so_far, total: arrived.append(so_far / total))
    assert copy.read_bytes() == path.read_bytes() and min(arrived) > 0.5
    assert sorted(tmp_path.iterdir()) == [copy, path]
    with pytest.raises(ModelExists):
        client.download(copy)


def test_a_download_never_mixes_revisions(client, path, tmp_path):
    with pytest.raises(Interrupted):
        client.download(tmp_path / "copy.ecl", halfway)
    client.rename("c0", "d0")
    client.download(tmp_path / "copy.ecl")
    assert (tmp_path / "copy.ecl").read_bytes() == path.read_bytes()


def test_an_upload_resumes_with_a_new_client(bench, client, path, other):
    before = path.read_bytes()
    with pytest.raises(Interrupted):
        client.upload(other, halfway)
    assert path.read_bytes() == before
    client.close()
    client, requests = bench.client(baud=4800), bench.requests()
    client.upload(other)
    assert path.read_bytes() == other.read_bytes()
    offsets = [CHUNK.unpack_from(r, REQUEST.size)[2] for r in requests if r[0] == Command.UPLOAD]
    assert min(filter(None, offsets)) > other.stat().st_size / 2
    assert client.predict_many(probes(5)) == Learner.open(other).predict_many(probes(5))


@pytest.mark.parametrize("at", [0.5, 1])
def test_an_upload_outlasts_a_restart(bench, client, path, other, at):
    restarts = [bench.restart]
    client.upload(other, lambda done, total: done >= at * total and restarts and restarts.pop()())
    assert path.read_bytes() == other.read_bytes() and not restarts


def test_an_installed_upload_is_not_installed_again_over_later_lessons(bench, client, path, other):
    bench.restart_instead_of_reply(
        lambda: path.read_bytes() == other.read_bytes(),
        lambda: Learner.open(path).learn_class(cluster(8, 3), "later"),
    )
    with pytest.raises(Conflict, match="changed during the upload"):
        client.upload(other)
    assert client.labels[-2:] == ["c4", "later"]


def test_unfit_uploads_replace_nothing(client, path, other, tmp_path, monkeypatch):
    before = path.read_bytes()
    taught(tmp_path / "wider.ecl", dim=40)
    taught(tmp_path / "larger.ecl", budget="2MiB")
    with pytest.raises(ExtractorMismatch):
        client.upload(tmp_path / "wider.ecl")
    with pytest.raises(BudgetExceeded, match="--max-budget"):
        client.upload(tmp_path / "larger.ecl")
    other.write_bytes(other.read_bytes()[:200] + b"?" + other.read_bytes()[201:])
    with pytest.raises(CorruptModel, match=r"other\.ecl"):
        client.upload(other)
    # As firmware would send it, unchecked.
    monkeypatch.setattr("edge_cl.firmware_bridge.transfer.parse", lambda *_: None)
    with pytest.raises(CorruptModel, match="cannot use the upload"):
        client.upload(other)
    assert path.read_bytes() == before
