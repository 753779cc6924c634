"""The picture of benchmarks.accuracy."""

from pathlib import Path

from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .data import REAL_SETS

OURS = "edge-cl"
SHOTS = (5, 20, None)  # images a class; None is all
# By set, learner and shots: the accuracy and the bytes.
Results = dict[tuple[str, str, int | None], tuple[float, float]]

TITLES = {
    "meter": "Meter digits",
    "grocery": "Groceries",
    "eth80": "Look-alike objects",
    "tiles": "Flaws in tiles",
    "flowers": "Flowers",
    "mean": "Mean of the five",
    "cifar100": "CIFAR-100 from images",
    "cifar100_resnet34": "CIFAR-100 from ResNet-34 features",
}
MINOR = {"color": "#999", "linewidth": 0.6}
STYLES = {
    OURS: {"color": "#0b5fc9", "marker": "o", "linewidth": 2.4, "zorder": 4},
    "streaming LDA": {"color": "#e08a00", "marker": "s", "linewidth": 1.2, "zorder": 3},
    "weight imprinting": {"color": "#2a9d6f", "marker": "v", "linewidth": 1.2},
    "Teachable Machine": {"color": "#c2417f", "marker": "D", "linewidth": 1.2},
    "nearest mean": MINOR | {"marker": "1"},
    "FeCAM": MINOR | {"marker": "+"},
    "kNN": MINOR | {"marker": "x"},
    "joint linear head": MINOR | {"marker": "^"},
}


def draw(results: Results, file: Path) -> None:
    figure = Figure((10, 8.5), layout="constrained")
    names = [*REAL_SETS, "mean"]
    rows = [[name for name in row for _ in range(2)] for row in (names[:3], names[3:])]
    panels = figure.subplot_mosaic([*rows, 3 * ["cifar100"] + 3 * ["cifar100_resnet34"]])
    for name, axes in panels.items():
        (_by_shots if name in names else _by_bytes)(axes, name, results)
        axes.set_title(TITLES[name], loc="left", fontsize=10)
        axes.grid(alpha=0.25)
    figure.supylabel("top-1 accuracy, %", fontsize=10)
    handles, labels = panels[names[0]].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, metadata={"Date": None})


def _by_shots(axes: Axes, name: str, results: Results) -> None:
    for learner, style in STYLES.items():
        accuracies = [results.get((name, learner, shots), [None])[0] for shots in SHOTS]
        axes.plot(accuracies, label=learner, markersize=4, **style)
    axes.set_xticks(range(len(SHOTS)), [str(shots or "all") for shots in SHOTS])
    axes.set(xlabel="images a class")


def _by_bytes(axes: Axes, name: str, results: Results) -> None:
    axes.set(xlabel="bytes needed to go on learning", xscale="log")
    axes.xaxis.set_major_formatter(ticker.EngFormatter("B"))
    for family, style in STYLES.items():
        points = sorted(
            (size, accuracy)
            for (its_set, learner, shots), (accuracy, size) in results.items()
            if (its_set, shots) == (name, None) and learner.startswith(family)
            if "steps" not in learner
        )
        axes.plot(*zip(*points, strict=True), **style)
