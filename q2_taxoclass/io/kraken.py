"""Kraken's report, which Bracken can write too, and several of them as KrakenTools' combine_kreports.py joins them.

A row has a percentage, the reads of a clade and those that stopped at it, perhaps more counts, and then the code of the
rank, NCBI's number and the name. Each clade is followed by its members.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import Row

MAIN_RANKS = "DKPCOFGS"  # from the top down. 'G1' is a clade below a genus, and '-' has no rank.
RANK_CODE = re.compile(rf"[UR{MAIN_RANKS}]\d*|-")
COUNT = re.compile(r"\d+(?:\.0)?|\d(?:\.\d+)?[eE]\+?\d\d?")  # R writes 100000 as 1e+05.
DOMAINS = ("Bacteria", "Archaea", "Eukaryota", "Viruses")  # Databases since 2025 give them no code of their own.
MIN_CELLS = 6
N_CELLS_WITH_MINIMIZERS = 8  # A combined report has two more cells for each of at least two samples.


@dataclass
class ReportedClade:
    lineage: tuple[str, ...]  # its names at the main ranks
    lowest_rank: int  # the position in MAIN_RANKS of the last of them, or -1
    reads: np.ndarray  # in each sample, less those of the members that have been read so far
    n_reads_to_come: int  # in members that have not been read yet

    def may_hold(self, n_reads: int, rank: int | None) -> bool:
        return n_reads <= self.n_reads_to_come and (rank is None or rank > self.lowest_rank)


def is_kraken_row(cells: list[str]) -> bool:
    return len(cells) >= MIN_CELLS and bool(RANK_CODE.fullmatch(cells[-3])) and all(map(COUNT.fullmatch, cells[1:-3]))


def kraken_counts(rows: Iterable[Row], path: FilePath) -> tuple[list[str], np.ndarray]:
    """Return lineages, which may repeat, and the reads of each sample that stopped at each.

    The report shows the tree by indenting the names, which a spreadsheet does not keep. The counts show it too: a clade
    ends when all the reads that it passes on to its members have been seen.
    """
    clades: list[ReportedClade] = []
    open_clades: list[ReportedClade] = []
    for line, cells in rows:
        if not is_kraken_row(cells):
            if clades and len(cells) > 1 and not cells[0].lower().startswith("total"):
                raise ValueError(
                    f"Line {line:,} of {path} is not a row of a Kraken report, as the lines above it are: "
                    f"{cells!r:.150}. Give the report as Kraken wrote it."
                )
            continue
        code, _, name = cells[-3:]
        n_reads = round(float(cells[1]))
        if n_reads == 0 or code == "U":
            continue
        rank = _main_rank(code, name)
        while open_clades and not open_clades[-1].may_hold(n_reads, rank):
            open_clades.pop()

        clade = ReportedClade((), -1, _reads_by_sample(cells), n_reads - round(float(cells[2])))
        if open_clades:
            parent = open_clades[-1]
            if len(parent.reads) != len(clade.reads):
                raise ValueError(f"Line {line:,} of {path} has other columns than the lines above it. Give one report.")
            parent.reads -= clade.reads
            parent.n_reads_to_come -= n_reads
            clade.lineage = parent.lineage
            clade.lowest_rank = parent.lowest_rank
        if rank is not None:
            clade.lineage += (f"{MAIN_RANKS[rank].lower()}__{name}",)
            clade.lowest_rank = rank
        clades.append(clade)
        open_clades.append(clade)

    clades = [clade for clade in clades if clade.reads.max() > 0]
    if not clades:
        return [""], np.zeros((1, 1))
    return ["; ".join(clade.lineage) for clade in clades], np.array([clade.reads for clade in clades]).clip(0)


def _main_rank(code: str, name: str) -> int | None:
    if name in DOMAINS:
        return 0
    return MAIN_RANKS.index(code) if code in MAIN_RANKS else None


def _reads_by_sample(cells: list[str]) -> np.ndarray:
    """Return the reads of a row's whole clade."""
    is_combined = len(cells) > N_CELLS_WITH_MINIMIZERS
    return np.array(cells[3:-3:2] if is_combined else cells[1:2], float)
