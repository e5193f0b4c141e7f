"""The figures of the reports. Heights are in inches."""

import math
import textwrap
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import PercentFormatter

from q2_taxoclass.reports.names import last_names, rank_name
from q2_taxoclass.reports.page import Chart, chart
from q2_taxoclass.reports.scores import HEADINGS

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999"]  # Okabe and Ito
N_BARS = 19  # taxa with a colour of their own: all of matplotlib's 'tab20' but its light grey
N_ACROSS = 4  # small plots in a row, and the most candidates whose names fit side by side under one
MIN_BIN_SHARE = 0.002  # of the reads. A smaller bin of confidence is mostly noise, and is not drawn.


def box_plots(folds: pd.DataFrame, names: list[str], ceiling: pd.Series | None) -> Chart:
    """Draw the folds' scores at one rank: a panel for each metric, and a box for each candidate and confidence.

    `ceiling` has a confidence, and the score of one metric, which is drawn as a line.
    """
    metrics = [metric for metric in ("f_measure", "name_f_measure", "mcc") if folds[metric].notna().any()]
    confidences, is_crowded = sorted(folds["confidence"].unique()), len(names) > N_ACROSS
    width = 0.7 / len(confidences)
    height = 1.6 + 2 * len(metrics) if is_crowded else 4
    with chart("Box plots of the folds' scores, by candidate and confidence", height) as drawn:
        shape = (len(metrics), 1) if is_crowded else (1, len(metrics))
        panels = drawn.figure.subplots(*shape, sharex=True, squeeze=False).ravel()
        legend = {}
        for axes, metric in zip(panels, metrics, strict=True):
            for i, (confidence, colour) in enumerate(zip(confidences, cycle(COLOURS))):
                level = folds[folds["confidence"] == confidence]
                parts = axes.boxplot(
                    [level.loc[level["candidate"] == name, metric].dropna() for name in names],
                    positions=np.arange(len(names)) + width * (i - (len(confidences) - 1) / 2),
                    widths=0.8 * width,
                    whis=(0, 100),
                    patch_artist=True,
                    manage_ticks=False,
                    showcaps=False,
                    boxprops={"facecolor": colour, "edgecolor": colour},
                    whiskerprops={"color": colour},
                    medianprops={"color": "black"},
                )
                legend[f"confidence {confidence:g}"] = parts["boxes"][0]
            if ceiling is not None and metric in ceiling:
                label = f"ceiling, at confidence {ceiling['confidence']:g}"
                legend[label] = axes.axhline(ceiling[metric], color="#555555", linestyle="--", lw=1)
            axes.set_xticks(range(len(names)), [_short(name, 30) for name in names], rotation=30, ha="right")
            axes.set(title=HEADINGS[metric], xlim=(-0.5, len(names) - 0.5))
            axes.grid(axis="x", visible=False)
        drawn.figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=5)
    return drawn


def named_shares(shares: pd.DataFrame) -> Chart:
    """Draw a group of bars for each row, which is a rank."""
    with chart("The share that has a name at each rank", 2.8) as drawn:
        axes, width = drawn.figure.subplots(), 0.8 / shares.shape[1]
        for i, (name, colour) in enumerate(zip(shares, COLOURS, strict=False)):
            places = np.arange(len(shares)) + width * (i - (shares.shape[1] - 1) / 2)
            axes.bar_label(axes.bar(places, shares[name], width, color=colour, label=name), fmt="{:.0%}")
        axes.set_xticks(range(len(shares)), shares.index)
        axes.set_ylim(0, 1.1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x", visible=False)
        drawn.figure.legend(loc="outside upper center", ncols=2)
    return drawn


def by_rank(summary: pd.DataFrame, names: list[str], ranks: list[str]) -> Chart:
    """Draw a line for each candidate, from the top of the lineage down."""
    metrics = "f_measure", "name_f_measure", "precision", "recall"
    with chart("F-measure, F of real names, precision and recall by rank", 3.4 + 0.2 * (len(names) // 3)) as drawn:
        panels = drawn.figure.subplots(1, len(metrics), sharex=True, sharey=True)
        for axes, metric in zip(panels, metrics, strict=True):
            for i, name in enumerate(names):
                style = {"color": COLOURS[i % len(COLOURS)], "marker": "os^Dv"[i // len(COLOURS) % 5]}
                axes.plot("rank", metric, data=summary[summary["candidate"] == name], markersize=3.5, **style)
            axes.set_xticks(range(1, len(ranks) + 1), map(rank_name, ranks), rotation=45, ha="right")
            axes.set_title(HEADINGS[metric])
        if len(names) > 1:
            drawn.figure.legend(
                panels[0].lines, [_short(name, 34) for name in names], loc="outside lower center", ncols=3
            )
    return drawn


def calibration(bins: pd.DataFrame, names: list[str], ranks: dict[int, str]) -> Chart:
    """Draw a small plot for each candidate, with a line for each rank. `ranks` maps their numbers to their titles."""
    n_rows = math.ceil(len(names) / N_ACROSS)
    with chart("The share of right calls against their confidence, for each candidate", 0.4 + 2.6 * n_rows) as drawn:
        for place, name in enumerate(names, start=1):
            axes = drawn.figure.add_subplot(n_rows, N_ACROSS, place)
            for rank, colour in zip(ranks, cycle(COLOURS)):
                chosen = bins[(bins["candidate"] == name) & (bins["rank"] == rank)]
                pooled = chosen.groupby("bin").sum(numeric_only=True)
                pooled = pooled[pooled["reads"] >= MIN_BIN_SHARE * pooled["reads"].sum()]
                axes.plot(pooled["claimed"] / pooled["reads"], pooled["right"] / pooled["reads"], ".-", color=colour)
            axes.axline((0, 0), (1, 1), color="#999999", linewidth=1, zorder=1)
            axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.03), xlabel="Confidence")
            axes.set_title(textwrap.fill(_short(name), 24), fontsize=10)
            if place % N_ACROSS == 1:
                axes.set_ylabel("Share of calls that are right")
        drawn.figure.legend(axes.lines[: len(ranks)], map(rank_name, ranks.values()), loc="outside upper left", ncols=2)
    return drawn


def composition(shares: pd.DataFrame, description: str) -> Chart:
    """Draw a bar for each column, with a colour for each of the commonest lineages. The others are grey."""
    shares = shares.loc[shares.mean(axis=1).nlargest(N_BARS).index].sort_index().rename(index=last_names)
    palette = [colour for i, colour in enumerate(colormaps["tab20"](range(20))) if i != 15]  # 15 is the light grey
    rest = 1 - shares.sum().to_numpy()
    parts: list[Any] = list(zip(shares.index, shares.to_numpy(), palette, strict=False))
    parts += [("all others", rest, "#dddddd")] if rest.max() > 1e-9 else []
    n_bars = shares.shape[1]
    bar_height = min(max(4 / n_bars, 0.16), 0.4)  # Many bars are only as tall as their labels.
    with chart(description, 1.1 + bar_height * n_bars + 0.11 * len(parts)) as drawn:
        axes, left, bars = drawn.figure.subplots(), np.zeros(n_bars), []
        for _, widths, colour in parts:
            bars.append(axes.barh(range(n_bars), widths, left=left, color=colour, edgecolor="white", lw=0.5)[0])
            left = left + widths
        axes.set_yticks(range(n_bars), [_short(name) for name in shares.columns])
        axes.set(xlim=(0, 1), ylim=(n_bars - 0.5, -0.5), xlabel="Share of the reads")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(visible=False)
        drawn.figure.legend(bars, [_short(name, 62) for name, _, _ in parts], loc="outside upper center", ncols=2)
    return drawn


def _short(label: str, width: int = 42) -> str:
    """Shorten a label in its middle. A leading '_' goes too, because matplotlib hides such labels in a legend."""
    end = width // 2 - 1
    return (label if len(label) <= width else f"{label[:end]}…{label[-end:]}").replace("_", " ", label.startswith("_"))
