"""The figures of a page. Bar charts are plain HTML, so that they fit any width; plots.py draws the others."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import NamedTuple

import pandas as pd

from q2_taxoclass.core.taxonomy import UNASSIGNED, split_ranks
from q2_taxoclass.reports.names import named_depth, taxon_name
from q2_taxoclass.reports.tables import percent

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999"]  # Okabe and Ito
# The first sixteen are from Tableau's palette. There are enough for two charts that share no taxon
TAXON_COLOURS = [
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    *("#17becf", "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2"),
    *("#393b79", "#ffd92f", "#00605a", "#a50f5c", "#637939", "#9edae5", "#8c6d31", "#5e1a8c"),
    *("#dbdb8d", "#333333", "#3fe0b0", "#6b6ecf", "#5c1a14", "#e600e6", "#9be000", "#0030ff"),
]
N_COLOURED = 16  # taxa in one chart. More cannot be told apart by eye.
OTHERS = "all others"
GREY = "#dddddd"


class Key(NamedTuple):
    """An entry of a legend."""

    name: str
    colour: str
    symbol: str = "■"


class Part(NamedTuple):
    key: Key
    share: float


class Bar(NamedTuple):
    label: str
    parts: list[Part]
    note: str = ""  # written at the bar's end


class Bars(NamedTuple):
    description: str
    bars: list[Bar]
    legend: list[Key]


class Plot(NamedTuple):
    description: str
    panels: list[bytes]  # SVG images. They stand side by side where there is room.
    legend: list[Key]


def named_shares(shares: pd.DataFrame) -> Bars:
    """Draw a group of bars for each row, which is a rank."""
    legend = [Key(name, colour) for name, colour in zip(shares.columns, COLOURS, strict=False)]
    bars = []
    for rank, row in shares.iterrows():
        for key in legend:
            label = rank if key == legend[0] else ""
            bars.append(Bar(label, [Part(key, row[key.name])], percent(row[key.name])))
    return Bars("The share that has a name at each rank", bars, legend)


def compositions(tables: Mapping[str, pd.DataFrame]) -> list[Bars]:
    """Draw a chart for each of one or two tables of shares, by their descriptions and with the higher rank first.

    A table has a row for each whole lineage, and a column for each bar. All but the commonest lineages are grey.
    """
    charts = []
    unused_colours = cycle(TAXON_COLOURS)
    colours: dict[str, str] = {}
    for description, shares in tables.items():
        colours = _choose_colours(_commonest(shares), colours, unused_colours)
        charts.append(_composition(shares, description, colours))
    return charts


def _choose_colours(labels: list[str], colours_above: dict[str, str], unused_colours: Iterator[str]) -> dict[str, str]:
    """Let each genus hand its colour on to its commonest row, and each lineage that stops higher keep its own."""
    free_colours = {split_ranks(label): colour for label, colour in colours_above.items()}
    depth_above = max(map(len, free_colours), default=0)
    colours = {}
    for label in labels:
        colours[label] = free_colours.pop(split_ranks(label)[:depth_above], "") or next(unused_colours)
    return colours


def _composition(shares: pd.DataFrame, description: str, colours: dict[str, str]) -> Bars:
    labels = sorted(colours)
    legend_names = _legend_names(labels)
    legend = [Key(legend_names[label], colours[label]) for label in labels]
    coloured = shares.loc[labels]
    rest = shares.drop(labels).sum()
    others = Key(OTHERS, GREY)
    bars = []
    for (sample, column), other_share in zip(coloured.items(), rest, strict=True):
        parts = [*map(Part, legend, column), Part(others, other_share)]
        bars.append(Bar(str(sample), [part for part in parts if part.share > 0]))
    return Bars(description, bars, [*legend, others] if rest.any() else legend)


def _commonest(shares: pd.DataFrame) -> list[str]:
    means = shares.mean(axis=1).sort_index()
    return list(means[means > 0].sort_values(ascending=False, kind="stable").index[:N_COLOURED])


def _legend_names(labels: list[str]) -> dict[str, str]:
    """Say of a lineage that ends above the others that it does, lest its share be read as the whole clade's."""
    deepest = max((named_depth(split_ranks(label)) for label in labels), default=0)
    names = {}
    for label in labels:
        lineage = split_ranks(label)
        stops_higher = label != UNASSIGNED and len(lineage) == named_depth(lineage) < deepest
        names[label] = f"{taxon_name(label)}, not named further" if stops_higher else taxon_name(label)
    return names
