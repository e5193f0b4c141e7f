"""Kraken 2, SINTAX, mothur, DADA2, IDTAXA and the top hit: each builds from a reference, then classifies reads.

Every node of the taxonomy is called by its number, which spares the tools' rules for names.
"""

import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import harness
import numpy as np
from harness import Cost, Fasta

from q2_taxoclass.core.posterior import Support
from q2_taxoclass.core.taxonomy import Taxonomy

CONFIDENCE = 0.7

Lineages = dict[str, list[int]]
Call = list[tuple[int, float]]  # the node at each rank from the first, and its confidence
Result = tuple[dict[str, Call], Cost]  # the call of each read that has one, and the cost of classifying

DADA2 = """
reads <- dada2::getSequences("reads.fasta")
reads <- reads[nchar(reads) >= 50]
set.seed(1)
found <- dada2::assignTaxonomy(reads, "reference.fasta", 0, outputBootstraps = TRUE, multithread = 2)
calls <- matrix(paste0(found$tax, "(", found$boot, ")"), length(reads))
writeLines(paste(names(reads), apply(calls, 1, paste, collapse = ";"), sep = "\\t"), "calls")
"""

IDTAXA = """
suppressMessages(library(DECIPHER))
references <- readDNAStringSet("reference.fasta")
set.seed(1)
learnt <- LearnTaxa(references, names(references), verbose = FALSE)
reads <- readDNAStringSet("reads.fasta")
found <- IdTaxa(reads, learnt, strand = "top", threshold = 0, processors = 2, verbose = FALSE)
calls <- sapply(found, function(one) paste0(one$taxon, "(", sprintf("%.3f", one$confidence), ")", collapse = ";"))
writeLines(paste(names(reads), calls, sep = "\\t"), "calls")
"""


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
    paths = {nodes[rank]: nodes[: rank + 1] for nodes in lineages.values() for rank in range(len(nodes))}
    return {name: [(node, 1.0) for node in paths.get(int(taxon) - 2, [])] for _, name, taxon, *_ in rows}, cost


def sintax(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """It needs vsearch 2.28 or later, whose manual recommends `--sintax_random`."""
    tags = {key: ",".join(map("{}:n{}".format, "dpcofgs", nodes)) for key, nodes in lineages.items()}
    harness.write_fasta(folder / "reference.fasta", {f"{key};tax={tags[key]};": sequences[key] for key in sequences})
    command = "--sintax reads.fasta --sintax_random --db reference.fasta --tabbedout calls --threads 2"
    cost = harness.run("vsearch", *command.split(), "--randseed", 1, cwd=folder)
    return _calls(folder / "calls", 1), cost


def mothur(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """The cost includes its training, which is part of the same command."""
    harness.write_fasta(folder / "reference.fasta", sequences)
    rows = (f"{key}\t{''.join(f'n{node};' for node in nodes)}\n" for key, nodes in lineages.items())
    (folder / "reference.tax").write_text("".join(rows))
    options = f"reference=reference.fasta, taxonomy=reference.tax, cutoff={CONFIDENCE * 100:.0f}, processors=2"
    cost = harness.run("mothur", f"#set.seed(seed=1);classify.seqs(fasta=reads.fasta, {options})", cwd=folder)
    return _calls(folder / "reads.reference.wang.taxonomy", 100), cost


def dada2(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """`assignTaxonomy`, trained to the last rank. The cost includes its training."""
    usable = {key: bases for key, bases in sequences.items() if len(bases) >= 50}  # It fails on stubs.
    records = (f">{''.join(f'n{node};' for node in lineages[key])}\n{bases}\n" for key, bases in usable.items())
    (folder / "reference.fasta").write_text("".join(records))
    (folder / "assign.R").write_text(DADA2)
    cost = harness.run("Rscript", "assign.R", cwd=folder)
    return _calls(folder / "calls", 100), cost


def idtaxa(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """DECIPHER's classifier, trained to the rank above the last. The cost includes its training."""
    records = (
        f">Root;{';'.join(f'n{node}' for node in lineages[key][:-1])}\n{bases}\n" for key, bases in sequences.items()
    )
    (folder / "reference.fasta").write_text("".join(records))
    (folder / "assign.R").write_text(IDTAXA)
    cost = harness.run("Rscript", "assign.R", cwd=folder)
    return _calls(folder / "calls", 100), cost


def top_hit(folder: Path, sequences: Fasta, lineages: Lineages) -> Result:
    """The whole lineage of vsearch's best hit, with its identity for a confidence."""
    harness.write_fasta(folder / "reference.fasta", sequences)
    command = "--usearch_global reads.fasta --db reference.fasta --id 0.5 --maxaccepts 10 --maxhits 1 --threads 2"
    cost = harness.run("vsearch", *command.split(), "--blast6out", "calls", cwd=folder)
    rows = (line.split("\t") for line in (folder / "calls").read_text().splitlines())
    return {name: [(node, float(percent) / 100) for node in lineages[hit]] for name, hit, percent, *_ in rows}, cost


def _calls(path: Path, certain: float) -> dict[str, Call]:
    """Read lines that have an ID and then entries such as 'n12(97)', where `certain` is the greatest confidence."""
    rows = (line.split("\t") for line in path.read_text().splitlines())
    return {
        name: [(int(node), float(support) / certain) for node, support in re.findall(r"n(\d+)\(([\d.]+)\)", call)]
        for name, call, *_ in rows
    }


PEERS: dict[str, Callable[[Path, Fasta, Lineages], Result]] = {
    "kraken2": kraken,
    "sintax": sintax,
    "mothur": mothur,
    "dada2": dada2,
    "idtaxa": idtaxa,
    "top-hit": top_hit,
}


def classify(
    peer: str, work: Path, sequences: Fasta, labels: dict[str, str], reads: Fasta
) -> tuple[Taxonomy, Support, Cost]:
    """Return the reference's taxonomy, a peer's nodes and confidences for each read, and what classifying cost."""
    shutil.rmtree(folder := work / peer, ignore_errors=True)
    harness.write_fasta(folder / "reads.fasta", reads)
    taxonomy, taxa = Taxonomy.from_labels([labels[key] for key in sequences])
    lineages = {key: row[row >= 0].tolist() for key, row in zip(sequences, taxonomy.lineages[taxa], strict=True)}
    calls, cost = PEERS[peer](folder, sequences, lineages)
    return taxonomy, _support([calls.get(name, []) for name in reads], taxonomy.n_ranks), cost


def _support(calls: Iterable[Call], n_ranks: int) -> Support:
    table = np.array([call + [(-1, 0)] * (n_ranks - len(call)) for call in calls])
    return Support(table[..., 0].astype(int), table[..., 1])
