"""The figures that matplotlib draws. Each panel is an image of its own, narrow enough for a phone."""

import contextlib
import io
import textwrap
import threading
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from q2_taxoclass.reports.charts import COLOURS, Key, Plot
from q2_taxoclass.reports.names import rank_name
from q2_taxoclass.reports.scores import HEADINGS

STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "svg.fonttype": "none",
    "svg.hashsalt": "q2-taxoclass",
    "text.parse_math": False,
}
# Inches, at a browser's 96 pixels to the inch. Three panels fit the page, and one fits a phone.
PANEL_WIDTH = 3.4
PANEL_HEIGHT = 2.7
MARKERS = {"●": "o", "■": "s", "▲": "^", "◆": "D", "▼": "v"}  # as the legend writes them, and as matplotlib does
MIN_BIN_SHARE = 0.002  # of the reads. A smaller bin of confidence is mostly noise, and is not drawn.
CEILING_COLOUR = "#555555"
_drawing = threading.Lock()  # matplotlib's style is global, and Parsl may run visualizers on threads.


@contextlib.contextmanager
def _panel(plot: Plot, title: str = "", height: float = PANEL_HEIGHT) -> Iterator[Axes]:
    """Give axes to draw on, and add their image to the plot when the block ends."""
    with _drawing, matplotlib.rc_context(STYLE):
        figure = Figure((PANEL_WIDTH, height), layout="constrained")
        axes = figure.subplots()
        axes.set_title(title)
        yield axes
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        plot.panels.append(file.getvalue())


def _legend(names: list[str]) -> list[Key]:
    """Give each name a colour, and another symbol whenever the colours run out."""
    styles = cycle([(colour, symbol) for symbol in MARKERS for colour in COLOURS])
    return [Key(name, *style) for name, style in zip(names, styles, strict=False)]


def _wrapped(label: str, width: int) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder="…")


def box_plots(folds: pd.DataFrame, names: list[str], ceiling: pd.Series | None) -> Plot:
    """Draw the folds' scores at one rank: a panel for each metric, and a box for each candidate and confidence.

    `ceiling` has a confidence, and the score of one metric, which is drawn as a line.
    """
    confidences = sorted(folds["confidence"].unique())
    keys = _legend([f"confidence {confidence:g}" for confidence in confidences])
    plot = Plot("Box plots of the folds' scores, by candidate and confidence", [], list(keys))
    if ceiling is not None:
        plot.legend.append(Key(f"ceiling, at confidence {ceiling['confidence']:g}", CEILING_COLOUR, "┆"))
    spacing = 0.7 / len(confidences)
    offsets = spacing * (np.arange(len(confidences)) - (len(confidences) - 1) / 2)
    for metric in "f_measure", "name_f_measure", "mcc":
        if folds[metric].isna().all():
            continue
        with _panel(plot, HEADINGS[metric], height=0.9 + 0.55 * len(names)) as axes:
            for confidence, key, offset in zip(confidences, keys, offsets, strict=True):
                level = folds[folds["confidence"] == confidence]
                for row, name in enumerate(names):
                    scores = level.loc[level["candidate"] == name, metric].dropna()
                    _draw_box(axes, scores, row + offset, 0.8 * spacing, key.colour)
            if ceiling is not None and metric in ceiling:
                axes.axvline(ceiling[metric], color=CEILING_COLOUR, linestyle="--", linewidth=1)
            axes.set_yticks(range(len(names)), [_wrapped(name, 14) for name in names])
            axes.set_ylim(len(names) - 0.5, -0.5)
            axes.xaxis.set_major_locator(MaxNLocator(4))
            axes.grid(axis="y", visible=False)
    return plot


def _draw_box(axes: Axes, scores: pd.Series, place: float, thickness: float, colour: str) -> None:
    """Draw a box that lies on its side, for which matplotlib's own has no parameter that all its releases take."""
    if scores.empty:
        return
    lowest, first_quartile, median, third_quartile, highest = np.percentile(scores, [0, 25, 50, 75, 100])
    top = place - thickness / 2
    bottom = place + thickness / 2
    axes.hlines(place, lowest, highest, colour, linewidth=1)
    axes.fill_between([first_quartile, third_quartile], top, bottom, color=colour)
    axes.vlines(median, top, bottom, "black", linewidth=1)


def by_rank(summary: pd.DataFrame, names: list[str], ranks: list[str]) -> Plot:
    """Draw a line for each candidate, from the top of the lineage down."""
    metrics = ["f_measure", "name_f_measure", "precision", "recall"]
    keys = _legend(names)
    plot = Plot("F-measure, F of real names, precision and recall by rank", [], keys if len(names) > 1 else [])
    lowest = summary.loc[summary["candidate"].isin(names), metrics].min(axis=None)
    for metric in metrics:
        with _panel(plot, HEADINGS[metric]) as axes:
            for key in keys:
                scores = summary[summary["candidate"] == key.name]
                axes.plot(scores["rank"], scores[metric], color=key.colour, marker=MARKERS[key.symbol], markersize=3.5)
            axes.set_xticks(range(1, len(ranks) + 1), map(rank_name, ranks), rotation=45, ha="right")
            axes.set_ylim(lowest - 0.03, 1.03)
    return plot


def calibration(bins: pd.DataFrame, names: list[str], ranks: dict[int, str]) -> Plot:
    """Draw a panel for each candidate, with a line for each rank. `ranks` maps their numbers to their titles."""
    keys = _legend([rank_name(title) for title in ranks.values()])
    plot = Plot("The share of right calls against their confidence, for each candidate", [], keys)
    for name in names:
        with _panel(plot, _wrapped(name, 32)) as axes:
            for rank, key in zip(ranks, keys, strict=True):
                chosen = bins[(bins["candidate"] == name) & (bins["rank"] == rank)]
                pooled = chosen.groupby("bin").sum(numeric_only=True)
                pooled = pooled[pooled["reads"] >= MIN_BIN_SHARE * pooled["reads"].sum()]
                claimed = pooled["claimed"] / pooled["reads"]
                right = pooled["right"] / pooled["reads"]
                axes.plot(claimed, right, ".-", color=key.colour)
            axes.axline((0, 0), (1, 1), color="#999999", linewidth=1, zorder=1)
            axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.03), xlabel="Confidence", ylabel="Share of calls that are right")
    return plot


def training_curves(history: pd.DataFrame) -> Plot:
    """Draw the loss and the accuracy of each epoch."""
    curves = [column for column in history if "loss" in column or "accuracy" in column]
    keys = _legend([column.replace("_", " ") for column in curves])
    plot = Plot("Loss and accuracy by epoch", [], keys)
    for measure in "loss", "accuracy":
        if not any(measure in column for column in curves):
            continue
        with _panel(plot, measure.capitalize()) as axes:
            for column, key in zip(curves, keys, strict=True):
                if measure in column:
                    axes.plot(history["epoch"], history[column], ".-", color=key.colour)
            axes.set_xlabel("Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return plot


def distance_histograms(distances: pd.DataFrame) -> Plot:
    """Draw the outline of a histogram for each column."""
    keys = _legend(list(distances.columns))
    plot = Plot("The distance from each sequence to the nearest of the same and of another species", [], keys)
    # The farthest 2% would squeeze the others into a few bins.
    edges = np.linspace(0, max(np.nanquantile(distances, 0.98), 0.05), 41)
    with _panel(plot) as axes:
        for key in keys:
            values = distances[key.name].dropna()
            counts, _ = np.histogram(values, edges)
            axes.stairs(counts / max(len(values), 1), edges, color=key.colour, linewidth=2)
        axes.set(xlabel="Distance to the nearest record", ylabel="Share of the sequences")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return plot
