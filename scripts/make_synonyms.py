"""Rebuild q2_taxoclass/data/synonyms.tsv.gz from NCBI's older binomials.

    python scripts/make_synonyms.py DATA_FOLDER

The folder holds ncbi-synonyms.tsv.xz (columns old, new and taxid) and refseq-16s/taxonomy.tsv.xz.
"""

import gzip
import re
import sys
from pathlib import Path

import pandas as pd

from q2_taxoclass.data.synonyms import SYNONYMS_FILE

BINOMIAL = r"[A-Z][a-z-]+ [a-z][a-z-]+"
# GTDB puts some common species of the human body in genera under which NCBI does not know them. These are NCBI's
# current names, each with its genera in releases of GTDB.
GTDB_GENERA = {
    "Alistipes inops": ["Tidjanibacter"],
    "Clostridium innocuum": ["Absiella"],
    "Coprococcus comes": ["Bariatricus"],
    "Eubacterium siraeum": ["Ruminiclostridium"],
    "Gardnerella vaginalis": ["Bifidobacterium"],
    "Mediterraneibacter gnavus": ["Faecalicatena"],
    "Megasphaera micronuciformis": ["Anaeroglobus"],
    "Roseburia faecis": ["Agathobacter"],
    "Ruminococcus lactaris": ["Faecalicatena", "Mediterraneibacter"],
    "Ruminococcus torques": ["Faecalicatena", "Mediterraneibacter"],
    "Schaalia odontolytica": ["Pauljensenia"],
    "Schaalia turicensis": ["Pauljensenia"],
    "Selenomonas flueggei": ["Centipeda"],
    "Selenomonas noxia": ["Centipeda"],
}


def plain(name: str) -> str:
    """Return a name without the marks that the matcher of organisms ignores."""
    return re.sub(r"^Candidatus |[\[\]']", "", name)


def main(folder: Path) -> None:
    pairs = pd.read_csv(folder / "ncbi-synonyms.tsv.xz", sep="\t")[["old", "new"]].map(plain)
    in_gtdb = [(f"{genus} {name.split()[1]}", name) for name, genera in GTDB_GENERA.items() for genus in genera]
    pairs = pd.concat([pairs, pd.DataFrame(in_gtdb, columns=pairs.columns)]).drop_duplicates()
    pairs = pairs[pairs["old"].str.fullmatch(BINOMIAL) & pairs["new"].str.fullmatch(BINOMIAL)]
    pairs = pairs[pairs["old"] != pairs["new"]]

    # A name that two organisms have had, often in different kingdoms, cannot say which of them is meant.
    is_ambiguous = pairs["old"].duplicated(keep=False) | pairs["old"].isin(pairs["new"])
    # Two names that each have a type strain in RefSeq are two species, whatever they once were.
    lineages = pd.read_csv(folder / "refseq-16s" / "taxonomy.tsv.xz", sep="\t").iloc[:, 1]
    species = {plain(lineage.rpartition("s__")[2]) for lineage in lineages}
    are_distinct = pairs["old"].isin(species) & pairs["new"].isin(species)
    kept = pairs[~is_ambiguous & ~are_distinct]

    rows = sorted(zip(kept["new"], kept["old"], strict=True), key=lambda row: (row[0].lower(), row[1]))
    text = "".join(f"{current}\t{older}\n" for current, older in rows)
    SYNONYMS_FILE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Kept {len(kept):,} pairs. Left out {is_ambiguous.sum():,} ambiguous and {are_distinct.sum():,} distinct.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
