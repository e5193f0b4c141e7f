"""What the benchmarks share: their data, timing a process with its peak memory, and printing rows of results."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.io.taxonomy import read_taxonomy

BIN = Path(sys.executable).parent
FILES = {
    "gg97-v4": ("gg97-v4/reference.fasta.gz", "gg97-v4/taxonomy.tsv.gz"),
    "gtdb-v4": ("gtdb-v4/ref-seqs.qza", "gtdb-v4/ref-tax.qza"),
    "unite-its1": ("unite-its1/ref_seqs.qza", "unite-its1/ref_taxa.qza"),
}
GENES = ("97_otus.fasta.gz", "97_otu_taxonomy.txt.gz")

Fasta = dict[str, str]
Parts = dict[str, Callable[[argparse.Namespace], None]]


def parser(description: str | None, parts: Parts | None = None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the data folder that benchmarks/README.md describes")
    arguments.add_argument("--genes", type=Path, help=f"a folder that holds Greengenes' {' and '.join(GENES)}")
    arguments.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "taxoclass-benchmarks"))
    if parts:
        arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    return arguments


def run_parts(options: argparse.Namespace, parts: Parts) -> None:
    options.data = options.data.resolve()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options)


def load(path: Path) -> Fasta:
    return dict(read_sequences(path).items())


def reference(options: argparse.Namespace, name: str) -> tuple[Fasta, dict[str, str]]:
    """Return the sequences and labels of one of FILES, or of the full-length 'genes'."""
    if name == "genes":
        sequences, taxonomy = (next(options.genes.rglob(file)) for file in GENES)
    else:
        sequences, taxonomy = (options.data / file for file in FILES[name])
    fasta, labels = load(sequences), read_taxonomy(taxonomy)
    return fasta, {key: labels[key] for key in fasta}


def hold_out(sequences: Fasta, every: int) -> tuple[Fasta, Fasta]:
    """Return (the rest, every n-th sequence)."""
    held = dict(list(sequences.items())[::every])
    return {key: bases for key, bases in sequences.items() if key not in held}, held


def mutants(sequences: Fasta, n_reads: int, seed: int = 0) -> Fasta:
    """Return reads drawn from the sequences, each with 1 to 4 substitutions so that nearly all are distinct."""
    rng, pool, reads = np.random.default_rng(seed), [bases.encode() for bases in sequences.values()], {}
    draws = rng.integers(len(pool), size=n_reads), rng.integers(1, 5, n_reads), rng.integers(1 << 30, size=(n_reads, 4))
    for i, (source, n_changes, places) in enumerate(zip(*(draw.tolist() for draw in draws), strict=True)):
        bases = bytearray(pool[source])
        for place in places[:n_changes]:
            position = place // 3 % len(bases)
            bases[position] = b"ACGT".replace(bases[position : position + 1], b"")[place % 3]
        reads[f"read{i}"] = bases.decode()
    return reads


def write_fasta(path: Path, sequences: Mapping[str, str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(f">{key}\n{bases}\n" for key, bases in sequences.items())
    return path


def write_taxonomy(path: Path, labels: Mapping[str, str]) -> Path:
    path.write_text("Feature ID\tTaxon\n" + "".join(f"{key}\t{label}\n" for key, label in labels.items()))
    return path


def size_of(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def agreement(theirs: pd.Series, ours: pd.Series) -> str:
    """Count the identical calls among the reads that both assign."""
    both = (theirs != UNASSIGNED) & (ours != UNASSIGNED)
    return f"{(theirs == ours)[both].sum():,} of {both.sum():,}"


def as_artifact(path: Path) -> Path:
    """Import a FASTA file or a taxonomy table, and return the .qza beside it."""
    import qiime2

    kind = "Sequence" if path.suffix == ".fasta" else "Taxonomy"
    artifact = qiime2.Artifact.import_data(f"FeatureData[{kind}]", str(path), validate_level="min")
    return Path(artifact.save(str(path.with_suffix(".qza"))))


@dataclass
class Cost:
    seconds: float = 0
    megabytes: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def _resident(process: psutil.Process) -> int:
    """Bytes held by a process and its workers. Workers' shared pages, such as a memory-mapped model, count once."""
    own = process.memory_info().rss
    workers = [child.memory_info() for child in process.children(recursive=True)]
    return own + sum(one.rss - one.shared for one in workers) + max((one.shared for one in workers), default=0)


@contextlib.contextmanager
def watching(pid: int, above_start: bool = False) -> Iterator[Cost]:
    """Time the block, and sample the memory of a process tree every 25 ms."""
    process, cost, done = psutil.Process(pid), Cost(), threading.Event()
    baseline = _resident(process) if above_start else 0

    def sample() -> None:
        while not done.wait(0.025):
            with contextlib.suppress(psutil.Error):
                cost.megabytes = max(cost.megabytes, (_resident(process) - baseline) / 1e6)

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - start
        done.set()


def run(*command: Any, cwd: Path | None = None, **environment: str) -> Cost:
    """Run a whole process, from this environment's bin folder if it is there."""
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | environment
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment, cwd=cwd)
        with watching(process.pid) as cost:
            process.wait()
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:].decode()}")
    return cost


def row(*cells: Any) -> None:
    """Print one row of a Markdown table at once, so that a run that is cut short keeps what it measured."""
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
