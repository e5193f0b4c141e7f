"""Rebuild the tables in q2_taxoclass/data/habitats, whose README.md gives the sources.

    python scripts/make_habitats.py DATA_FOLDER

The folder holds habitats/ (columns species, mean_abundance and prevalence), ncbi-synonyms.tsv.xz, refseq-16s/, which
gives the lineages, and its2-cbs/ and silva119-18s-v4/, which show the genera that are eukaryotes.
"""

import gzip
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor

from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organism_names import genus_of, parse_organism, synonyms_of
from q2_taxoclass.core.organisms import Matcher, Way
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.data.habitats import HABITATS, habitat_file

SOURCES = {
    "human-gut": ["gut-adult"],
    "child-gut": ["gut-child"],
    "human-mouth": ["mouth"],
    "human-skin": ["skin", "skin-bracken"],
    "human-vagina": ["vagina"],
    "mouse-gut": ["gut-mouse"],
    "fermented-food": ["fermented-food"],
}
# Bracken gives a few reads of every common species to each of its relatives. These are just the species that a habitat
# must tell from the common one, so its rows below this share are left out: 89% of its rows, and 6% of its reads.
MIN_BRACKEN_SHARE = 2e-4
# Rarer species are left out. They take time to match, and are half of the foods' rows but 0.03% of their reads.
MIN_SHARE = 1e-6
VIRUS = re.compile(r"virus|phage", re.IGNORECASE)
UNNAMED_BACTERIUM = "d__Bacteria; s__"


def read_source(folder: Path, source: str) -> pd.DataFrame:
    table = pd.read_csv(folder / "habitats" / f"{source}.tsv.xz", sep="\t")
    if "ncbi_taxid" in table:  # The number finds the current name where the list of older names has a gap.
        current = pd.read_csv(folder / "ncbi-synonyms.tsv.xz", sep="\t").groupby("taxid")["new"].first()
        table["species"] = table["ncbi_taxid"].map(current).fillna(table["species"])
    if source == "skin-bracken":
        table = table[table["mean_abundance"] >= MIN_BRACKEN_SHARE]
    return table.rename(columns={"mean_abundance": "share"})


def read_lineages(folder: Path, reference: str) -> list[str]:
    return pd.read_csv(folder / reference / "taxonomy.tsv.xz", sep="\t").iloc[:, 1].unique().tolist()


def shares_from_prevalence(prevalence: pd.Series, gut: pd.DataFrame) -> pd.Series:
    """Return the mean share that a species of the adult gut has at each prevalence.

    A species that is in more samples is also commoner where it is present. That share is fitted as
    exp(a + b * prevalence) by Poisson regression, which keeps the mean: a line through the logarithms would not.
    """
    share_where_present = gut["share"] / gut["prevalence"]
    regression = PoissonRegressor(alpha=0, tol=1e-10, max_iter=1000)
    regression.fit(gut[["prevalence"]], share_where_present, sample_weight=gut["prevalence"])
    print(f"  share = prevalence * {np.exp(regression.intercept_):.4f} * exp({regression.coef_[0]:.2f} * prevalence)")
    return prevalence * regression.predict(prevalence.to_frame())


def lineage_of(name: str, refseq: Matcher, eukaryotes: set[str]) -> str | None:
    """Return the lineage of a species, or None if it is no bacterium or archaeon."""
    if VIRUS.search(name):
        return None
    match = refseq.match(name)
    labels = refseq.taxonomy.labels
    if match.way < Way.BROADER:
        return labels[match.nodes[0]]

    organism = parse_organism(name)
    species = "s__"
    genus = organism.clades[-1].key if organism.clades else ""
    if organism.species and not organism.is_group:
        binomial = (synonyms_of(organism.species[0].key) or [organism.species[0].key])[0]
        species = f"s__{binomial.capitalize()}"
        genus = genus_of(binomial)
    if holders := match.nodes or match.clades:
        return f"{labels[holders[0]]}; {species}"
    if genus in eukaryotes or name.split()[0].lower() in eukaryotes:
        return None
    if not genus.isalpha():  # MetaPhlAn's number for a genus that has no name
        return UNNAMED_BACTERIUM
    return f"{genus.capitalize()}; {species}"


def eukaryotic_clades(folder: Path) -> set[str]:
    lineages = read_lineages(folder, "its2-cbs") + read_lineages(folder, "silva119-18s-v4")
    organisms = [parse_organism(lineage) for lineage in lineages]
    clades = {clade.key for organism in organisms for clade in organism.clades if clade.rank != Rank.SPECIES}
    return clades | {genus_of(species.key) for organism in organisms for species in organism.species}


def main(folder: Path) -> None:
    refseq = Matcher(Taxonomy.from_labels(read_lineages(folder, "refseq-16s"))[0])
    eukaryotes = eukaryotic_clades(folder)
    gut = read_source(folder, "gut-adult")
    for habitat in HABITATS:
        print(habitat)
        parts = []
        for source in SOURCES[habitat]:
            table = read_source(folder, source)
            if table["share"].isna().all():
                table["share"] = shares_from_prevalence(table["prevalence"], gut)
            table["lineage"] = [lineage_of(name, refseq, eukaryotes) for name in table["species"]]
            part = table.groupby("lineage").agg({"share": "sum", "prevalence": "max"})
            parts.append(part.assign(share=part["share"] / part["share"].sum()))
        # Two sources count alike: the skin's larger one has no shares, and its smaller one is a single study.
        table = pd.concat(parts).groupby("lineage").sum() / len(parts)
        table = table[table["share"] >= MIN_SHARE].sort_values(["share", "lineage"], ascending=[False, True])
        table["share"] /= table["share"].sum()
        text = table.to_csv(sep="\t", float_format="%.4g", lineterminator="\n")
        habitat_file(habitat).write_bytes(gzip.compress(text.encode(), mtime=0))
        print(f"  {len(table):,} lineages")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
