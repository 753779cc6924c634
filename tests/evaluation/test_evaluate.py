import base64
import csv
import io
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import cluster, picture_folders, pictures, taught
from PIL import Image

from edge_cl import BadArgument, Learner
from edge_cl.evaluation import evaluate, scoring
from edge_cl.evaluation.page import evaluation_page
from edge_cl.evaluation.projection import project_to_2d
from edge_cl.evaluation.spreadsheet import to_csv

HOSTILE = ["<img src=x onerror=alert(1)>", "<script>", "=1+1", "\"'><b>,&amp;", "none of these"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, name):
        return [attrs for tag, attrs in self.tags if tag == name]


def rows_of(file):
    return list(csv.DictReader(io.StringIO(file.read_text())))


@pytest.fixture
def learned(path, tiny):
    """Teaches a model, and gives a folder of new pictures of its classes and of strangers."""

    def learned(labels):
        with Learner.create(path, tiny) as learner:
            for kind, label in enumerate(labels):
                learner.learn_class(pictures(kind, 12, seed=5), label)
        root = picture_folders(path.parent / "test", [*labels, "stranger"], count=4)
        for file in (root / "stranger").iterdir():
            corner = Image.new("RGB", (64, 48))
            corner.paste("lime", (0, 0, 32, 24))
            corner.save(file)
        return root

    return learned


@pytest.fixture
def folder(learned):
    """One "b" is filed under "a", and so is a stranger; a "c" is filed among the strangers."""
    root = learned(["a", "b", "c"])
    for source, target in [("b/0", "a/b"), ("stranger/0", "a/s"), ("c/0", "stranger/c")]:
        (root / f"{source}.png").rename(root / f"{target}.png")
    return root


def test_the_figures_are_those_of_predict(run, path, folder):
    (result,), _ = run("evaluate", path, folder, "--json", "--accept-rate", 0.9999)
    (stray,), _ = run("predict", path, folder / "a/s.png", "--json")
    lucky = stray["nearest"] == "a"
    assert (result["taught_images"], result["untaught_images"]) == (12, 4)
    assert result["accuracy"] == (10 + lucky) / 12
    assert (result["accepted"], result["accepted_wrong"]) == (11 / 12, 1 / 12)
    assert result["untaught_rejected"] == 3 / 4
    assert list(result.items())[:3] == [
        ("correct", 10 / 12),
        ("accepted_wrong", 1 / 12),
        ("missed", 1 / 12),
    ]
    first, *_, last = result["classes"]
    assert (first["label"], first["answers"], first["rejected"]) == ("a", {"a": 4, "b": 1}, 1)
    assert first["accuracy"] == result["worst_class_accuracy"] == (4 + lucky) / 6
    assert (last["label"], last["class_id"], last["accuracy"]) == ("stranger", None, None)
    pairs = {(p["folder"], p["nearest"]): p["accepted"] for p in result["confused"]}
    assert {pair for pair, accepted in pairs.items() if accepted} == {("a", "b"), ("stranger", "c")}
    text, _ = run("evaluate", path, folder, "--accept-rate", 0.9999)
    assert "83.3% of taught images get the right label" in text.splitlines()[-4]
    assert "75.0% of untaught images" in text
    assert "'stranger' -> 'c'" in text


def test_the_interval_is_wilsons():
    vectors = np.vstack([cluster(0, 8, seed=1), cluster(1, 2, seed=1)])
    total = evaluate(taught(), {"c0": vectors}).total
    assert total.accuracy_interval == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_a_rejected_image_is_not_a_right_one(run, path, folder, tmp_path):
    files = "--html", tmp_path / "r.html", "--csv", tmp_path / "c.csv"
    command = "evaluate", path, folder, "--accept-rate", 1e-9, "--min-accuracy", "80%"
    (result,), _ = run(*command, *files, "--json")
    assert (result["correct"], result["missed"], result["correct_interval"][0]) == (0, 1, 0)
    row = rows_of(tmp_path / "c.csv")[-2]
    assert [float(cell) for cell in list(row.values())[4:7]] == [0, 0, 1]
    assert float(row["accuracy"]) == 1
    texts = Page((tmp_path / "r.html").read_text()).texts
    assert next(text for text in texts if re.fullmatch(r"[\d.]+%", text)) == "0.0%"
    assert "correct is 0.00%" in run(*command, "--min-correct", "1%", code=3)[1]


@pytest.mark.parametrize(
    ("option", "met", "unmet"),
    [
        ("--min-correct", "83%", "84%"),
        ("--max-wrong", "8.4%", "8.3%"),
        ("--min-accuracy", "0.8", "95%"),
        ("--min-class-accuracy", "60%", "0.85"),
        ("--min-accepted", "0.9", "1"),
        ("--min-rejected", "75%", "75.1%"),
    ],
)
def test_limits(run, path, folder, option, met, unmet):
    command = "evaluate", path, folder, "--accept-rate", 0.9999, option
    run(*command, met)
    (result,), err = run(*command, unmet, "--json", code=3)
    assert option in err
    assert len(result["failures"]) == 1
    for nonsense in ("90", "nan", "high"):
        with pytest.raises(SystemExit, match="2"):
            run(*command, nonsense)


def test_a_limit_without_images_is_not_met(run, path, folder):
    shutil.rmtree(folder / "stranger")
    shutil.rmtree(folder / "b")
    for option in ("--min-rejected", "--min-class-accuracy"):
        out, err = run("evaluate", path, folder, option, 0, code=3)
        assert "lacks images" in err
        assert "not tested: 'b'" in out
    (folder / "a").rename(folder / "x")
    (folder / "c").rename(folder / "y")
    assert "lacks images" in run("evaluate", path, folder, "--max-wrong", 1, code=3)[1]


def test_unreadable_images_are_named_everywhere(run, path, folder, tmp_path):
    (folder / os.fsdecode(b"b/torn\x1b[2J\xff.png")).write_bytes(b"torn")
    files = "--html", tmp_path / "r.html", "--csv", tmp_path / "c.csv"
    files += "--images-csv", tmp_path / "i.csv"
    (result,), err = run("evaluate", path, folder, "--json", *files, code=1)
    assert (result["images"], len(result["unreadable"])) == (16, 1)
    assert "b/torn" in err
    assert "\x1b" not in err
    assert "b/torn" in (tmp_path / "r.html").read_text()
    assert {r["label"]: r["unreadable"] for r in rows_of(tmp_path / "c.csv")}["b"] == "1"
    *scored, lost = rows_of(tmp_path / "i.csv")
    assert (len(scored), lost["outcome"], "b/torn" in lost["image"]) == (16, "unreadable", True)


def test_nothing_to_score(run, path, folder, tmp_path):
    assert "absent" in run("evaluate", path, tmp_path / "absent", code=1)[1]
    assert "needs a subfolder" in run("evaluate", path, folder / "a", code=1)[1]
    for file in folder.glob("*/*"):
        file.write_bytes(b"")
    assert "c/3.png" in run("evaluate", path, folder, code=1)[1]
    taught(tmp_path / "vectors.ecl")
    assert "in Python" in run("evaluate", tmp_path / "vectors.ecl", folder, code=2)[1]
    with pytest.raises(BadArgument, match="by their true label"):
        evaluate(taught(), folder)


def test_scoring_the_lesson_itself_is_pointed_out():
    images = {"c0": cluster(0, 20), "c1": cluster(1, 20, seed=1), "c2": cluster(2, 20)[::-1]}
    (warning,) = evaluate(taught(), images).warnings
    assert warning.endswith("flatters it: 'c0', 'c2'")


def test_region_colour_order_and_a_reused_buffer(tiny):
    learner = Learner.create(None, tiny, region=(0, 0, 0.6, 1), color_order="bgr")
    for kind in range(2):
        learner.learn_class(pictures(kind, 8), f"c{kind}")
    frames = np.vstack([pictures(kind, 3, seed=1) for kind in range(3)])

    def camera():
        buffer = frames[0].copy()
        for buffer[:] in frames:
            yield buffer

    found = evaluate(learner, {"c0": camera()}).answers
    assert [a.novelty for a in found] == [p.novelty for p in learner.predict_many(frames)]


def test_only_an_earlier_report_is_replaced(run, path, folder, tmp_path):
    (tmp_path / "link.html").symlink_to(path)
    kept = [path, next(tmp_path.glob("*.onnx")), folder / "a/0.png", tmp_path / "link.html"]
    before = [file.read_bytes() for file in kept]
    for option in ("--html", "--csv", "--images-csv"):
        for target in (*kept, folder):
            assert "exists" in run("evaluate", path, folder, option, target, code=1)[1]
        report = tmp_path / option[2:]
        run("evaluate", path, folder, option, report, "--accept-rate", 0.01)
        earlier = report.read_bytes()
        run("evaluate", path, folder, option, report)
        assert report.read_bytes() != earlier
    assert [file.read_bytes() for file in kept] == before
    of_release = '"label","class_id","images","unreadable","accuracy","accepted"\r\n'
    (tmp_path / "csv").write_text(of_release)
    run("evaluate", path, folder, "--csv", tmp_path / "csv")
    assert "missing" in run("evaluate", path, folder, "--csv", tmp_path / "no/c.csv", code=1)[1]
    run("evaluate", path, folder, "--csv", tmp_path / "x", "--html", tmp_path / "x", code=2)


def test_the_page_shows_the_mistaken_images(run, path, folder, tmp_path):
    run("evaluate", path, folder, "--html", tmp_path / "r.html", "--accept-rate", 0.9999)
    page = Page((tmp_path / "r.html").read_text())
    mistakes = [str(folder / name) for name in ("a/b.png", "stranger/c.png", "a/s.png")]
    assert [image["alt"] for image in page.all("img")] == mistakes
    for image in page.all("img"):
        shown = Image.open(io.BytesIO(base64.b64decode(image["src"].split(",")[1])))
        original = Image.open(image["alt"]).resize(shown.size)
        assert np.abs(np.asarray(shown, int) - original).mean() < 10
    figures = [svg["aria-label"] for svg in page.all("svg")]
    assert figures == [
        "Accepted against rejected",
        "Confusion matrix",
        "Map of the classes",
        "Memory",
    ]
    assert [dot["class"] for dot in page.all("circle")].count("ring") == 3
    assert f"{path.stat().st_size:,}" in "".join(page.texts)


def test_only_the_page_needs_the_report_extra(path, folder, tmp_path):
    code = "import sys; sys.modules['jinja2'] = None; import edge_cl.__main__"

    def without_jinja(*words):
        command = [sys.executable, "-c", code, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True)

    for command in (["evaluate", path, folder], ["plan"]):
        assert without_jinja(*command).returncode == 0
        done = without_jinja(*command, "--html", tmp_path / "r.html")
        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr.startswith("edge-cl: this needs edge-cl's [report] extra")


def test_hostile_labels_stay_text(run, path, learned, tmp_path):
    folder = learned(HOSTILE)
    (folder / HOSTILE[0] / "0.png").rename(folder / HOSTILE[1] / '"><script>.png')
    files = "--html", tmp_path / "r.html", "--csv", tmp_path / "c.csv"
    (result,), _ = run("evaluate", path, folder, "--json", *files)
    assert {row["label"] for row in result["classes"]} == {*HOSTILE, "stranger"}
    cells = {row["label"] for row in rows_of(tmp_path / "c.csv")}
    assert cells == {*HOSTILE, "stranger", "'=1+1"} - {"=1+1"}
    page = Page((tmp_path / "r.html").read_text())
    assert set(HOSTILE) <= set(page.texts)
    assert not page.all("script")
    assert all(image["src"].startswith("data:") for image in page.all("img"))
    assert not any(name in attrs for _, attrs in page.tags for name in ("onerror", "href"))


@pytest.mark.parametrize("formula", ["=A1", "+1", "-1", "@SUM(1)", "  =A1", "\t=A1", "\uff1dA1"])
def test_no_cell_is_a_formula(formula):
    text = to_csv(("n", "x"), [{"n": -1.5, "x": formula}, {"n": 0, "x": f"a;{formula}"}])
    _, first, second = csv.reader(io.StringIO(text))
    assert first[0] == "-1.5"
    assert first[1].startswith("'")
    assert second[1].startswith("a;'")


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(scoring, "MAP_POINTS", 30)
    learner = taught()
    result = evaluate(learner, {"c0": cluster(1, 100, seed=1), "c1": [[0.0]]})
    wrong = sorted(a.novelty for a in result.answers if a.outcome == "wrong")
    assert [seen.answer.novelty for seen in result.worst["wrong"]] == wrong[:12]
    assert result.unreadable[0].error.startswith("c1[0]: ")
    page = Page(evaluation_page(result, learner.memory_report(), "vectors"))
    assert (len(page.all("circle")), len(page.all("figure"))) == (
        30,
        12 + min(100 - len(wrong), 12),
    )


@pytest.mark.parametrize("extra", [True, False])
def test_the_map_keeps_classes_apart(extra, monkeypatch):
    if not extra:
        monkeypatch.setitem(sys.modules, "sklearn.manifold", None)
    points, how = project_to_2d(np.vstack([cluster(kind, 20) for kind in range(3)]))
    assert (how == "t-SNE") == extra
    neighbours = np.linalg.norm(points[:, None] - points, axis=2).argsort()[:, 1]
    assert list(neighbours // 20) == list(np.arange(60) // 20)
    for count in (1, 60):  # Identical vectors have no direction to spread along.
        assert np.isfinite(project_to_2d(np.ones((count, 8), np.float32))[0]).all()


def test_other_commands_do_not_load_these():
    code = "import sys, edge_cl.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "edge_cl.cli.evaluate" in loaded
    assert not {"edge_cl.evaluation", "edge_cl.export", "onnx", "sklearn"} & set(loaded)
