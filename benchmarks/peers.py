"""Kraken 2, SINTAX and mothur, each behind the same function: build from a reference, then classify reads.

Every node of the taxonomy is called by its number, which spares the three tools' rules for names.
"""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
from harness import Cost, Fasta

from q2_taxoclass.core.taxonomy import Taxonomy

CONFIDENCE = 0.7

Lineages = dict[str, list[int]]
Result = tuple[dict[str, int], Cost]  # the node of each read that has one, and the cost of classifying


def kraken(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """With its defaults. Its root is taxon 1, so node n is taxon n + 2."""
    parents = {-1: -1} | {b: a for nodes in lineages.values() for a, b in zip([-1, *nodes], nodes, strict=False)}
    (folder / "db/taxonomy").mkdir(parents=True)
    (folder / "db/taxonomy/nodes.dmp").write_text(
        "".join(f"{node + 2}\t|\t{parent + 2}\t|\tno rank\t|\n" for node, parent in parents.items())
    )
    (folder / "db/taxonomy/names.dmp").write_text(
        "".join(f"{node + 2}\t|\tn{node}\t|\t\t|\tscientific name\t|\n" for node in parents)
    )
    named = {f"s{key}|kraken:taxid|{lineages[key][-1] + 2}": bases for key, bases in sequences.items()}
    harness.write_fasta(folder / "reference.fasta", named)
    harness.run("kraken2-build", "--db", "db", "--add-to-library", "reference.fasta", "--no-masking", cwd=folder)
    harness.run("kraken2-build", "--db", "db", "--build", "--threads", 2, cwd=folder)
    cost = harness.run("kraken2", "--db", "db", "--threads", 2, "--output", "calls", "reads.fasta", cwd=folder)
    rows = (line.split("\t") for line in (folder / "calls").read_text().splitlines())
    return {name: int(taxon) - 2 for status, name, taxon, *_ in rows if status == "C"}, cost


def sintax(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    tags = {key: ",".join(map("{}:n{}".format, "dpcofgs", nodes)) for key, nodes in lineages.items()}
    harness.write_fasta(folder / "reference.fasta", {f"{key};tax={tags[key]};": sequences[key] for key in sequences})
    command = f"--sintax reads.fasta --db reference.fasta --sintax_cutoff {CONFIDENCE} --tabbedout calls --threads 2"
    cost = harness.run("vsearch", *command.split(), "--randseed", 1, cwd=folder)
    return _deepest(folder / "calls"), cost


def mothur(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """The cost includes its training, which is part of the same command."""
    harness.write_fasta(folder / "reference.fasta", sequences)
    rows = (f"{key}\t{''.join(f'n{node};' for node in nodes)}\n" for key, nodes in lineages.items())
    (folder / "reference.tax").write_text("".join(rows))
    options = f"reference=reference.fasta, taxonomy=reference.tax, cutoff={CONFIDENCE * 100:.0f}, processors=2"
    cost = harness.run("mothur", f"#set.seed(seed=1);classify.seqs(fasta=reads.fasta, {options})", cwd=folder)
    return _deepest(folder / "reads.reference.wang.taxonomy"), cost


def _deepest(calls: Path) -> dict[str, int]:
    rows = (line.split("\t") for line in calls.read_text().splitlines())
    return {row[0]: int(nodes[-1]) for row in rows if (nodes := re.findall(r"n(\d+)", row[-1]))}


PEERS: dict[str, Callable[[Path, Fasta, Lineages], Result]] = {"kraken2": kraken, "sintax": sintax, "mothur": mothur}


def classify(peer: str, work: Path, sequences: Fasta, labels: dict[str, str], reads: Fasta) -> tuple[np.ndarray, Cost]:
    """Return a peer's label for each read, and what classifying cost."""
    shutil.rmtree(folder := work / peer, ignore_errors=True)
    harness.write_fasta(folder / "reads.fasta", reads)
    taxonomy, taxa = Taxonomy.from_labels([labels[key] for key in sequences])
    lineages = {key: row[row >= 0].tolist() for key, row in zip(sequences, taxonomy.lineages[taxa], strict=True)}
    nodes, cost = PEERS[peer](folder, sequences, lineages)
    return taxonomy.labels[[nodes.get(name, -1) for name in reads]], cost
