import pytest
from helpers import picture_folders, taught

from edge_cl import BudgetExceeded, Extractor, Learner
from edge_cl.evaluation.budgets import budget_name, compare
from edge_cl.evaluation.tally import Answer, Outcome, Tally
from edge_cl.evaluation.text import comparison_text
from edge_cl.export import default_extractor
from edge_cl.extractors.network import Network
from edge_cl.inputs.sizes import parse_size
from edge_cl.methods import METHODS
from edge_cl.methods.collector import COPIES


@pytest.mark.parametrize("method", METHODS)
def test_sizes_are_those_that_create_gives(run, method):
    (result,), _ = run("plan", "--dim", 32, "--classes", 7, "--method", method, "--json")

    def plan_of(budget, classes=7):
        options = {"budget": budget, "max_classes": classes, "method": method}
        return Learner.create(None, Extractor.vectors(32), **options).memory_report().plan

    assert len(result["budgets"]) > 2
    for option in result["budgets"]:
        budget = option["budget_bytes"]
        assert parse_size(budget_name(budget)) == budget
        assert plan_of(budget) == option["plan"]
        assert option["shared_bytes"] + 7 * option["bytes_per_class"] <= budget
        plan_of(budget, option["most_classes"])
        with pytest.raises(BudgetExceeded):
            plan_of(budget, option["most_classes"] + 1)
    smallest, ample = result["smallest_budget_bytes"], result["ample_budget_bytes"]
    full = taught(classes=7, budget=smallest, max_classes=7, method=method, images=4)
    assert full.memory_report().file_bytes <= smallest
    with pytest.raises(BudgetExceeded):
        plan_of(smallest - 1)
    assert plan_of(ample - 1) != plan_of(ample) == plan_of(10 * ample)


def test_without_data_nothing_is_downloaded(run, monkeypatch, tmp_path):
    dim = default_extractor().dim
    monkeypatch.setenv("EDGE_CL_CACHE", str(tmp_path / "cache"))
    assert f"100 classes, residual on {dim} features" in run("plan", "--html", tmp_path / "p")[0]
    assert [file.name for file in tmp_path.iterdir()] == ["p"]


def test_a_budget_too_small_says_what_it_holds(run):
    out, err = run("plan", "--dim", 512, "--budget", "4KiB", "--budget", "1MiB", code=3)
    assert "too small" in out
    assert "1MiB" in out
    assert "4096 bytes holds at most" in err


def test_accuracy_is_that_of_learn_and_evaluate(run, data, tiny, tmp_path):
    train, test = data / "flowers/train", data / "flowers/test"
    settings = "--extractor", tiny.path, "--max-classes", 6, "--region", 0.1, 0, 1, 1
    budgets = "--budget", "2KiB", "--budget", "32KiB"
    (result,), _ = run("plan", train, "--test", test, *settings, *budgets, "--json")
    small, large = (option["whole_budget"] for option in result["budgets"])
    assert small != large
    for budget, measured in [("2KiB", small), ("32KiB", large)]:
        run("learn", tmp_path / budget, train, *settings, "--budget", budget)
        (real,), _ = run("evaluate", tmp_path / budget, test, "--json")
        assert measured == {name: real[name] for name in measured}
    assert any("5 of 6 classes" in warning for warning in result["warnings"])


def tally(right, missed):
    """Of 100 images. The missed ones have the right nearest class, and the rest are wrong."""
    kinds = [(Outcome.RIGHT, "a", "a")] * right + [(Outcome.MISSED, None, "a")] * missed
    kinds += [(Outcome.WRONG, "b", "b")] * (100 - len(kinds))
    return Tally(Answer("image", "a", *kind, 1.0, 0.0) for kind in kinds)


def test_a_budget_reports_the_best_model_that_fits():
    found = {8: (55, 6), 16: (52, 5), 32: (56, 2), 64: (50, 20), 128: (70, 5), 256: (70, 5)}
    tallies = {1024 * size: tally(*counts) for size, counts in found.items()}
    comparison = compare("residual", [32], 3, [10, *tallies])
    comparison.record(tallies)
    too_small, *options = comparison.to_dict()["budgets"]
    assert too_small["measured"] is too_small["use_budget_bytes"] is None
    assert [option["use_budget_bytes"] // 1024 for option in options] == [8, 8, 8, 8, 128, 256]
    for option in options:
        assert option["measured"] == tallies[option["use_budget_bytes"]].to_dict()
        assert option["whole_budget"] == tallies[option["budget_bytes"]].to_dict()
    assert comparison.suggested_budget_bytes == 128 * 1024
    assert "with 8KiB: the whole budget gave 52.0% right and 57.0%" in comparison_text(comparison)


def test_a_larger_budget_never_scores_lower(run, data, tiny):
    (result,), _ = run("plan", data / "flowers/train", "--extractor", tiny.path, "--json")
    for rate in ("correct", "accuracy"):
        scores = [option["measured"][rate] for option in result["budgets"]]
        assert scores == sorted(scores)


@pytest.fixture
def folder(tmp_path):
    return picture_folders(tmp_path / "parts", ["a", "b", "c"], count=8)


def test_each_image_is_embedded_once(run, folder, tiny, monkeypatch, tmp_path):
    calls, embed = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda *args: calls.append(1) or embed(*args))
    page = tmp_path / "curve.html"
    (result,), _ = run("plan", folder, "--extractor", tiny.path, "--html", page, "--json")
    planning = len(calls)
    run("plan", folder, "--extractor", tiny.path, "--budget", "1MiB")
    assert 3 * 8 < planning == len(calls) - planning <= 3 * (8 + COPIES)
    assert page.read_text().count("<circle") == len(result["budgets"]) > 4
    assert {option["measured"]["images"] for option in result["budgets"]} == {6}
    assert result["budgets"][0]["measured"]["accuracy"] == 1
    assert result["suggested_budget_bytes"] == result["smallest_budget_bytes"]


def test_unreadable_images_are_named(run, folder, tiny):
    for name in ("a/0.png", "b/7.png"):  # one to teach from, one held out
        (folder / name).write_bytes(b"torn")
    out, err = run("plan", folder, "--extractor", tiny.path, "--budget", "8KiB", code=1)
    assert "a/0.png" in err
    assert "b/7.png" in err
    assert "100.0%" in out
    for file in (folder / "c").iterdir():
        file.write_bytes(b"torn")
    assert "c/5.png" in run("plan", folder, "--extractor", tiny.path, code=1)[1]


def test_mistakes_are_explained(run, folder, tiny, tmp_path):
    def error(*words, code):
        return run("plan", *words, "--extractor", tiny.path, code=code)[1]

    assert "3 classes" in error(folder, "--classes", 2, code=2)
    assert "max_classes" in error("--classes", 0, code=2)
    assert "need a FOLDER" in error("--test", folder, code=2)
    assert "exists" in error("--html", tiny.path, code=1)
    assert "at most 0" in error(folder, "--budget", 10, code=3)
    both = picture_folders(tmp_path / "both", ["train", "test"])
    assert "--test FOLDER/test" in error(both, code=2)
    assert "labels match" in error(folder, "--test", both, code=1)
    assert "'a' has one image" in error(picture_folders(tmp_path / "few", ["a"], 1), code=1)
