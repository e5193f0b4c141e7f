"""Small subsets of Greengenes and RefSeq, for the demo, the examples and the tests. README.md has their credit."""

from pathlib import Path

_FOLDER = Path(__file__).parent
REFERENCE = _FOLDER / "reference.fasta.gz"
TAXONOMY = _FOLDER / "taxonomy.tsv.gz"
READS = _FOLDER / "reads.fasta.gz"
EXPECTED = _FOLDER / "expected.tsv.gz"
WEIGHTS = _FOLDER / "weights.tsv.gz"
TABLE = _FOLDER / "table.tsv.gz"
