"""The figures of a study's report."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.reports.page import Chart, chart

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999"]  # Okabe and Ito
N_BARS = 19  # taxa with a colour of their own
TITLES = {"f_measure": "F-measure", "mcc": "MCC", "precision": "Precision", "recall": "Recall"}


def box_plots(folds: pd.DataFrame, labels: dict[str, str]) -> Chart:
    """Draw the folds' scores at one rank, in a row for each candidate and a colour for each confidence."""
    confidences = sorted(folds["confidence"].unique())
    height = 1.3 + len(labels) * (0.2 + 0.13 * len(confidences))
    with chart("Box plots of F-measure and MCC by candidate and confidence", height) as drawn:
        panels = drawn.figure.subplots(1, 2, sharey=True)
        for axes, metric in zip(panels, ("f_measure", "mcc"), strict=True):
            for i, (confidence, colour) in enumerate(zip(confidences, cycle(COLOURS))):
                chosen = folds[folds["confidence"] == confidence]
                for row, name in enumerate(labels):
                    values = chosen.loc[chosen["candidate"] == name, metric]
                    y = row + 0.8 * ((i + 0.5) / len(confidences) - 0.5)
                    low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100])
                    axes.plot([low, high], [y, y], color=colour, linewidth=1)
                    legend = f"confidence {confidence:g}" if row == 0 and metric == "mcc" else None
                    axes.barh(y, third - first, 0.65 / len(confidences), first, color=colour, alpha=0.6, label=legend)
                    axes.plot(median, y, "|", color="black", markersize=7)
            axes.use_sticky_edges = False
            axes.set_xlabel(TITLES[metric])
            axes.grid(axis="y", visible=False)
        panels[0].set_yticks(range(len(labels)), [_short(label) for label in labels.values()])
        panels[0].set_ylim(len(labels) - 0.5, -0.5)
        drawn.figure.legend(loc="outside upper center", ncols=6)
    return drawn


def by_rank(summary: pd.DataFrame, labels: dict[str, str]) -> Chart:
    with chart("F-measure, precision and recall at each rank", 3.3 + 0.2 * (len(labels) // 3)) as drawn:
        panels = drawn.figure.subplots(1, 3, sharey=True)
        for axes, metric in zip(panels, ("f_measure", "precision", "recall"), strict=True):
            for name, style in _styles(labels).items():
                axes.plot("rank", metric, data=summary[summary["candidate"] == name], **style)
            axes.set(xlabel="Rank", title=TITLES[metric])
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _legend(drawn, panels[0], labels)
    return drawn


def calibration(bins: pd.DataFrame, ranks: list[int], labels: dict[str, str]) -> Chart:
    with chart("Share of right calls against their confidence", 4 + 0.2 * (len(labels) // 3)) as drawn:
        panels = drawn.figure.subplots(1, len(ranks), sharey=True, squeeze=False)[0]
        for axes, rank in zip(panels, ranks, strict=True):
            for name, style in _styles(labels).items():
                pooled = (
                    bins[(bins["candidate"] == name) & (bins["rank"] == rank)].groupby("bin").sum(numeric_only=True)
                )
                pooled = pooled[pooled["reads"] >= 0.002 * pooled["reads"].sum()]
                axes.plot(pooled["claimed"] / pooled["reads"], pooled["right"] / pooled["reads"], **style)
            axes.axline((0, 0), (1, 1), color="#bbbbbb", linewidth=1, zorder=0)
            axes.set(xlabel="Confidence", title=f"Rank {rank}")
        panels[0].set_ylabel("Share right")
        _legend(drawn, panels[0], labels)
    return drawn


def composition(shares: pd.DataFrame, description: str) -> Chart:
    """Draw a bar for each column, with a colour for each of the commonest lineages. The others are grey."""
    shares = shares.loc[shares.max(axis=1).nlargest(N_BARS).index].sort_index().rename(index=last_names)
    palette = [colour for i, colour in enumerate(colormaps["tab20"](range(20))) if i != 15]  # without its light grey
    rest = 1 - shares.sum().to_numpy()
    parts = list(zip(shares.index, shares.to_numpy(), palette, strict=False))
    parts += [("all others", rest, "#dddddd")] if rest.max() > 1e-9 else []
    with chart(description, 1.1 + 0.4 * shares.shape[1] + 0.11 * len(parts)) as drawn:
        axes, left, bars = drawn.figure.subplots(), np.zeros(shares.shape[1]), []
        for _, widths, colour in parts:
            bars.append(axes.barh(range(len(widths)), widths, left=left, color=colour, edgecolor="white", lw=0.5)[0])
            left = left + widths
        axes.set_yticks(range(len(left)), [_short(name) for name in shares.columns])
        axes.set(xlim=(0, 1), ylim=(len(left) - 0.5, -0.5), xlabel="Share of the reads")
        axes.grid(visible=False)
        drawn.figure.legend(bars, [_short(name, 62) for name, _, _ in parts], loc="outside lower center", ncols=2)
    return drawn


def last_names(label: Any) -> str:
    """Keep the ranks from the last two real names on, which is what tells lineages apart."""
    names = label.split(";")
    named = [i for i, name in enumerate(names) if is_real_name(name)]
    start = named[-2] if len(named) > 1 else 0
    return ("… " if start else "") + "; ".join(names[start:])


def _styles(labels: dict[str, str]) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": COLOURS[i % len(COLOURS)], "marker": "os^Dv"[i // len(COLOURS) % 5], "markersize": 3.5}
        for i, name in enumerate(labels)
    }


def _legend(drawn: Chart, axes: Any, labels: dict[str, str]) -> None:
    drawn.figure.legend(axes.lines[: len(labels)], map(_short, labels.values()), loc="outside lower center", ncols=3)


def _short(label: str, width: int = 42) -> str:
    end = width // 2 - 1
    return (label if len(label) <= width else f"{label[:end]}…{label[-end:]}").replace("_", " ", label.startswith("_"))
