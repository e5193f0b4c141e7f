"""Rebuild the reference `refseq-16s`, and the small set of outgroups, in q2_taxoclass/data/refseq-16s.

The README there says where each input comes from. This script needs `blastdbcmd`, from NCBI's BLAST+, and the Python
package taxoniq 1.0.3, which holds NCBI's taxonomy of September 2024. The same inputs always give the same files.
"""

import argparse
import lzma
import re
import subprocess
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import taxoniq

from q2_taxoclass import read_sequences, read_taxonomy
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.data import outgroups
from q2_taxoclass.data.outgroups import Origin

# An organelle is a domain of its own, so that a call which stops at any rank has the word that people filter by.
# The name is repeated down to the rank at which SILVA has it, where scripts for phyloseq look for it.
CHLOROPLAST = "d__Chloroplast; p__Chloroplast; c__Chloroplast; o__Chloroplast"
MITOCHONDRION = "d__Mitochondria; p__Mitochondria; c__Mitochondria; o__Mitochondria; f__Mitochondria"
PREFIXES = {"superkingdom": "d", "phylum": "p", "class": "c", "order": "o", "family": "f", "genus": "g", "species": "s"}

# Greengenes' archaeal clades that NCBI names or bounds differently, and the NCBI taxon that surely holds each.
# The names of its two large phyla now mean less than they did, and Nitrosopumilus is a whole family there.
NCBI_TAXON_OF_GREENGENES = {
    "Crenarchaeota": "Archaea",
    "Euryarchaeota": "Archaea",
    "MSBL1": "Archaea",
    "WSA2": "Archaea",
    "pMC1": "Archaea",
    "MCG": "Candidatus Bathyarchaeota",
    "Thaumarchaeota": "Nitrososphaerota",
    "Cenarchaeales": "Nitrososphaerota",
    "Cenarchaeaceae": "Nitrosopumilaceae",
    "Cenarchaeum": "Nitrososphaerota",
    "Nitrosopumilus": "Nitrosopumilaceae",
    "Halobacteriales": "Halobacteria",
    "Halobacteriaceae": "Halobacteria",
    "Methanosaeta": "Methanothrix",
    "Thermoplasmata": "Candidatus Thermoplasmatota",
    "Marine group II": "Candidatus Poseidoniales",
    "vadinCA11": "Methanomassiliicoccales",
    "Methanomassiliicoccaceae": "Methanomassiliicoccales",
}
# The phyla that have next to no type strains and are furthest from all that have, by Greengenes' and NCBI's names.
# Without genes of their own, a fifth of the reads of SR1, which lives in the mouth, were nearest to a chloroplast.
UNCULTURED_PHYLA = {
    "GN02": "Candidatus Gracilibacteria",
    "OD1": "",  # NCBI divides it into many phyla, as it does OP11.
    "OP1": "",
    "OP11": "",
    "SR1": "Candidatus Absconditabacteria",
    "TM6": "",
    "TM7": "Candidatus Saccharibacteria",
    "WS6": "",
    "WWE1": "Candidatus Cloacimonadota",
}
# The 12S genes, which are the small subunit of an animal's mitochondrion: the first and the last base, counted from 1
ANIMAL_GENES = {"human": (650, 1603), "mouse": (70, 1024), "chicken": (1297, 2272)}

# Every small subunit has the site of the primer 515F, and no large subunit has. In a nucleus's 18S, TTCCAGCT follows.
SMALL_SUBUNIT = re.compile("CAGC[AC]G[CT]CGCGGT(?!AATTCCAGCT)")
MIN_BASES = 1200  # nearly the whole gene
MAX_BASES = 2300  # A plant's mitochondrial gene has about 1,950 bases. Longer records have introns or spacers.
MAX_AMBIGUOUS = 3
RECORDS_PER_SPECIES = 2
RECORDS_PER_UNCULTURED_CLADE = 8
RECORDS_PER_UNCULTURED_PHYLUM = 50
OUTGROUP_CHLOROPLASTS = 300


class Record(NamedTuple):
    id: str
    lineage: str
    bases: str


class GenBankRecord(NamedTuple):
    accession: str
    title: str
    bases: str


def read_records(sequences: Path, taxonomy: Path, id_prefix: str = "") -> list[Record]:
    lineages = read_taxonomy(taxonomy)
    return [Record(id_prefix + name, lineages[name], bases) for name, bases in read_sequences(sequences).items()]


def read_genbank(database: Path) -> Iterator[GenBankRecord]:
    """Yield the nearly whole small-subunit genes of a BLAST database, one for each accession."""
    command = ["blastdbcmd", "-db", str(database), "-entry", "all", "-outfmt", "%t\t%s"]
    seen = set()
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        title, _, bases = line.rpartition("\t")
        found = re.match(r"gb\|(\w+)\| (.*)", title)
        if found and found[1] not in seen and is_whole_small_subunit(bases):
            seen.add(found[1])
            yield GenBankRecord(found[1], found[2], bases)


def is_whole_small_subunit(bases: str) -> bool:
    n_ambiguous = len(bases) - sum(bases.count(base) for base in "ACGT")
    return MIN_BASES <= len(bases) <= MAX_BASES and n_ambiguous <= MAX_AMBIGUOUS and bool(SMALL_SUBUNIT.search(bases))


def ncbi_lineage(name: str) -> str | None:
    """Return the lineage of an archaeal taxon, or None if NCBI has no archaeon of this name."""
    try:
        taxa = taxoniq.Taxon(scientific_name=name).ranked_lineage
    except KeyError:
        return None
    names = {taxon.rank.name: taxon.scientific_name for taxon in taxa}
    if names.get("superkingdom") != "Archaea":
        return None
    return "; ".join(f"{prefix}__{names.get(rank, '')}" for rank, prefix in PREFIXES.items())


def cultured_archaea(genbank: list[GenBankRecord], synonyms: dict[str, str]) -> list[Record]:
    """Return the longest genes of each named species of archaea, under today's name."""
    records = []
    for record in genbank:
        binomial = re.match(r"[A-Z][a-z]+ [a-z]{3,}\b", record.title)
        if binomial:
            lineage = ncbi_lineage(binomial[0]) or ncbi_lineage(synonyms.get(binomial[0], binomial[0]))
            if lineage and re.search(r"g__(\w+); s__\1 [a-z]+$", lineage):
                records.append(Record(record.accession, lineage, record.bases))
    records.sort(key=lambda record: (-len(record.bases), record.id))
    return first_of_each(records, lambda record: record.lineage, RECORDS_PER_SPECIES)


def uncultured_archaea(greengenes: list[Record]) -> list[Record]:
    """Return a few genes of each archaeal clade of Greengenes, under the nearest name that NCBI has for it."""
    archaea = [record for record in greengenes if record.lineage.startswith("k__Archaea")]
    records = []
    for record in first_of_each(shuffled(archaea), lambda record: record.lineage, RECORDS_PER_UNCULTURED_CLADE):
        names = [name[3:].strip("[]").removeprefix("Candidatus ") for name in split_ranks(record.lineage)[:6]]
        # Greengenes spreads the genera of these over their relatives, and the cultured records have them rightly.
        if "Halobacteria" in names and names[-1]:
            continue
        lineages = (ncbi_lineage(NCBI_TAXON_OF_GREENGENES.get(name, name)) for name in reversed(names) if name)
        records.append(record._replace(lineage=next(filter(None, lineages))))
    return records


def uncultured_bacteria(greengenes: list[Record]) -> list[Record]:
    records = []
    for phylum, ncbi_name in UNCULTURED_PHYLA.items():
        members = shuffled(record for record in greengenes if f"p__{phylum};" in record.lineage)
        lineage = f"d__Bacteria; p__{ncbi_name}; c__; o__; f__; g__; s__"
        records += [record._replace(lineage=lineage) for record in members[:RECORDS_PER_UNCULTURED_PHYLUM]]
    return records


def chloroplasts(greengenes: list[Record]) -> list[Record]:
    return [record._replace(lineage=CHLOROPLAST) for record in greengenes if "c__Chloroplast" in record.lineage]


def mitochondria(greengenes: list[Record], genbank: list[GenBankRecord], animal_genomes: Path) -> list[Record]:
    """Return Greengenes' genes of plants and protists, GenBank's of plants and fungi, and those of three hosts."""
    genes = {record.id: record.bases for record in greengenes if "f__mitochondria" in record.lineage}
    for record in genbank:
        if re.search(r"mitochondri(al|on)\b", record.title):
            genes[record.accession] = record.bases
    for animal, (first, last) in ANIMAL_GENES.items():
        ((_, genome),) = read_sequences(animal_genomes / f"{animal}Mito.fa").items()
        genes[f"{animal}_12S"] = genome[first - 1 : last].upper()
    records = [Record(name, MITOCHONDRION, bases) for name, bases in genes.items()]
    return first_of_each(records, lambda record: record.bases, 1)


def shuffled(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (zlib.crc32(record.id.encode()), record.id))


def first_of_each(records: Iterable[Record], group_of: Callable[[Record], object], most: int) -> list[Record]:
    groups = defaultdict(list)
    for record in records:
        groups[group_of(record)].append(record)
    return [record for group in groups.values() for record in group[:most]]


def representatives(records: list[Record], depth: int) -> list[Record]:
    """Return one whole gene of each clade at this depth."""
    whole = [record for record in shuffled(records) if is_whole_small_subunit(record.bases)]
    return first_of_each(whole, lambda record: split_ranks(record.lineage)[:depth], 1)


def compressed(lines: Iterable[str]) -> bytes:
    return lzma.compress("".join(lines).encode(), preset=6 | lzma.PRESET_EXTREME)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds refseq-16s/ and ncbi-synonyms.tsv.xz")
    parser.add_argument("greengenes", type=Path, help="gg_13_8_otus, from the package qiime-default-reference")
    parser.add_argument("genbank", type=Path, help="the database Combined16SrRNA, from Debian's ncbi-rrna-data")
    parser.add_argument("animals", type=Path, help="the examples of Debian's last-align, such as humanMito.fa")
    paths = parser.parse_args()

    bacterial_sequences = paths.data / "refseq-16s/reference.fasta.xz"
    bacterial_taxonomy = paths.data / "refseq-16s/taxonomy.tsv.xz"
    bacteria = read_records(bacterial_sequences, bacterial_taxonomy)
    greengenes = read_records(
        paths.greengenes / "rep_set/97_otus.fasta.gz", paths.greengenes / "taxonomy/97_otu_taxonomy.txt.gz", "gg_"
    )
    genbank = list(read_genbank(paths.genbank))
    with lzma.open(paths.data / "ncbi-synonyms.tsv.xz", "rt") as file:
        synonyms = dict(line.split("\t")[:2] for line in file)

    cultured = cultured_archaea(genbank, synonyms)
    uncultured = uncultured_archaea(greengenes)
    plastids = chloroplasts(greengenes)
    mitochondrial = mitochondria(greengenes, genbank, paths.animals)

    # Two xz files that are joined are one xz file, so RefSeq's are kept as they are.
    archaea = sorted(cultured + uncultured, key=lambda record: record.lineage)
    added = uncultured_bacteria(greengenes) + archaea + plastids + mitochondrial
    added_sequences = compressed(f">{record.id}\n{record.bases}\n" for record in added)
    added_taxonomy = compressed(f"{record.id}\t{record.lineage}\n" for record in added)
    folder = outgroups.PATH.parent
    (folder / "sequences.fasta.xz").write_bytes(bacterial_sequences.read_bytes() + added_sequences)
    (folder / "taxonomy.tsv.xz").write_bytes(bacterial_taxonomy.read_bytes() + added_taxonomy)

    # Chloroplasts descend from cyanobacteria, and mitochondria from relatives of Rickettsia. To tell the organelles
    # from those, every genus of them is needed. For the other bacteria, one member of each family is enough.
    kin = [record for record in bacteria if re.search("p__Cyanobacteriota|o__Rickettsiales", record.lineage)]
    others = sorted(set(bacteria) - set(kin))
    chosen = {
        Origin.BACTERIUM: representatives(others, depth=5) + representatives(kin, depth=6),
        Origin.ARCHAEON: representatives(cultured, depth=5) + shuffled(uncultured)[::2],
        Origin.CHLOROPLAST: shuffled(plastids)[:OUTGROUP_CHLOROPLASTS],
        Origin.MITOCHONDRION: mitochondrial,
    }
    rows = (f"{record.id}\t{origin.name}\t{record.bases}\n" for origin in chosen for record in chosen[origin])
    outgroups.PATH.write_bytes(compressed(rows))
    print("Added:", dict(Counter(split_ranks(record.lineage)[0] for record in added)))
    print("Outgroups:", {origin.name: len(members) for origin, members in chosen.items()})


if __name__ == "__main__":
    main()
