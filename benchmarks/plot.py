"""The picture of benchmarks.accuracy."""

from pathlib import Path

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

OURS = {"residual": "#0b5fc9", "factorized_coupling": "#5aa9e6", "independent_coupling": "#7b4fc0"}
PEER_MARKERS = "v^sDPX"


def draw(results: list, file: Path) -> None:
    results = [result for result in results if "before Adam" not in result.learner]
    sets = list(dict.fromkeys(result.features for result in results))
    most = max(result.shots for result in results)
    figure = Figure((10, 7.2), layout="constrained")
    for (by_bytes, by_shots), features in zip(
        figure.subplots(len(sets), 2, squeeze=False), sets, strict=True
    ):
        markers = iter(PEER_MARKERS)
        for name in dict.fromkeys(result.learner for result in results):
            rows = [r for r in results if (r.features, r.learner) == (features, name)]
            style = (
                {
                    "color": OURS[name],
                    "marker": "o",
                    "linewidth": 2,
                    "zorder": 4 - list(OURS).index(name) / 2,
                }
                if name in OURS
                else {"color": "#777", "marker": next(markers), "linewidth": 0.6}
            )
            full = sorted((r.bytes, r.final) for r in rows if r.shots == most)
            label = f"edge-cl {name}" if name in OURS else name
            by_bytes.semilogx(*zip(*full, strict=True), label=label, **style)
            curve = sorted((r.shots, r.final) for r in rows if r.budget == rows[-1].budget)
            by_shots.semilogx(*zip(*curve, strict=True), markersize=4, **style)
        by_bytes.set(xlabel="bytes needed to go on learning", ylabel="final accuracy, %")
        by_bytes.xaxis.set_major_formatter(ticker.EngFormatter("B"))
        by_shots.set(xlabel="images a class")
        by_shots.set_xticks(shots := sorted({r.shots for r in results}), map(str, shots))
        for axes in (by_bytes, by_shots):
            axes.set_title(f"CIFAR-100, {features}", loc="left", fontsize=10)
            axes.grid(alpha=0.25)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, metadata={"Date": None})
