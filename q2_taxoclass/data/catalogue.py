"""The references that can be given by name. A name fixes the release, so its entry never changes what it holds."""

import difflib
import os
from pathlib import Path
from typing import NamedTuple

SHIPPED_NAME = "refseq-16s"
SHIPPED_FOLDER = Path(__file__).parent / SHIPPED_NAME


class Download(NamedTuple):
    """One file of a reference, compressed with gzip."""

    address: str
    checksum: str | None = None  # as its publisher gives it


class Citation(NamedTuple):
    short: str  # as in running text
    rest: str  # what follows that in a list of references


class Entry(NamedTuple):
    name: str
    title: str  # as a paper's methods would call it
    marker: str
    licence: str
    citation: Citation
    megabytes: int = 0  # the rough size of the download
    sequences: tuple[Download, ...] = ()  # none for the reference that is in the package
    taxonomy: Download | None = None  # none if the lineages are in the headers
    prefixes: tuple[str, ...] = ()  # to be put before the names, where the format fixes ranks that it does not write


REFSEQ = Citation(
    "O'Leary et al. 2016",
    "Reference sequence (RefSeq) database at NCBI: current status, taxonomic expansion, and functional annotation. "
    "Nucleic Acids Research 44:D733.",
)
SILVA = Citation(
    "Quast et al. 2013",
    "The SILVA ribosomal RNA gene database project: improved data processing and web-based tools. Nucleic Acids "
    "Research 41:D590.",
)
GREENGENES2 = Citation(
    "McDonald et al. 2024",
    "Greengenes2 unifies microbial data in a single reference tree. Nature Biotechnology 42:715.",
)
GTDB = Citation(
    "Parks et al. 2018",
    "A standardized bacterial taxonomy based on genome phylogeny substantially revises the tree of life. Nature "
    "Biotechnology 36:996.",
)
RDP = Citation(
    "Cole et al. 2014",
    "Ribosomal Database Project: data and tools for high throughput rRNA analysis. Nucleic Acids Research 42:D633.",
)
UNITE_FUNGI = Citation(
    "Abarenkov et al. 2024",
    "UNITE general FASTA release for Fungi. Version 04.04.2024. UNITE Community. doi:10.15156/BIO/2959332.",
)
UNITE_EUKARYOTES = Citation(
    "Abarenkov et al. 2024",
    "UNITE general FASTA release for eukaryotes. Version 04.04.2024. UNITE Community. doi:10.15156/BIO/2959334.",
)
PR2 = Citation(
    "Guillou et al. 2013",
    "The Protist Ribosomal Reference database (PR2): a catalog of unicellular eukaryote small sub-unit rRNA sequences "
    "with curated taxonomy. Nucleic Acids Research 41:D597.",
)
MIDORI2 = Citation(
    "Leray et al. 2022",
    "MIDORI2: a collection of quality controlled, preformatted, and regularly updated reference databases for "
    "taxonomic assignment of eukaryotic mitochondrial sequences. Environmental DNA 4:894.",
)

ZENODO = "https://zenodo.org/records"
GTDB_FOLDER = "https://data.gtdb.ecogenomic.org/releases/release226/226.0/genomic_files_reps"
UNITE_FOLDER = "https://s3.hpc.ut.ee/plutof-public/original"
PR2_FOLDER = "https://github.com/pr2database/pr2database/releases/download/v5.1.0.0"
MIDORI2_FOLDER = "https://www.reference-midori.info/download/Databases/GenBank264_2024-12-14/QIIME/longest"

ENTRIES = [
    Entry(
        name=SHIPPED_NAME,
        title="the 16S genes of NCBI RefSeq Targeted Loci, September 2026, with archaea, organelles and "
        "uncultured phyla from GenBank and Greengenes 13_8",
        marker="16S",
        licence="public domain, and CC BY-SA 3.0",
        citation=REFSEQ,
    ),
    Entry(
        name="silva-138.2",
        title="SILVA 138.2 SSU NR99, as formatted for DADA2",
        marker="16S",
        licence="CC BY 4.0",
        citation=SILVA,
        megabytes=140,
        sequences=(
            Download(
                f"{ZENODO}/14169026/files/silva_nr99_v138.2_toSpecies_trainset.fa.gz",
                checksum="md5:e0455a1a7de820039d684aad2053e937",
            ),
        ),
        prefixes=("d", "p", "c", "o", "f", "g", "s"),
    ),
    Entry(
        name="greengenes2-2024.09",
        title="Greengenes2 2024.09, as formatted for DADA2",
        marker="16S",
        licence="BSD-3-Clause",
        citation=GREENGENES2,
        megabytes=70,
        sequences=(Download(f"{ZENODO}/14169078/files/gg2_2024_09_toSpecies_trainset.fa.gz"),),
    ),
    Entry(
        name="gtdb-226",
        title="the 16S genes of the representative genomes of GTDB release 226",
        marker="16S",
        licence="CC BY-SA 4.0",
        citation=GTDB,
        megabytes=30,
        sequences=(
            Download(f"{GTDB_FOLDER}/bac120_ssu_reps_r226.fna.gz"),
            Download(f"{GTDB_FOLDER}/ar53_ssu_reps_r226.fna.gz"),
        ),
    ),
    Entry(
        name="rdp-19",
        title="the RDP's training set 19, as formatted for DADA2",
        marker="16S",
        licence="CC BY-SA 3.0",
        citation=RDP,
        megabytes=10,
        sequences=(Download(f"{ZENODO}/14168771/files/rdp_19_toSpecies_trainset.fa.gz"),),
    ),
    Entry(
        name="unite-fungi-10.0",
        title="UNITE 10.0, general release for fungi",
        marker="ITS",
        licence="CC BY-SA 4.0",
        citation=UNITE_FUNGI,
        megabytes=30,
        sequences=(Download(f"{UNITE_FOLDER}/d18aa648-3f4c-4f46-84d4-c8c5d48439ba.tgz"),),
    ),
    Entry(
        name="unite-eukaryotes-10.0",
        title="UNITE 10.0, general release for all eukaryotes",
        marker="ITS",
        licence="CC BY-SA 4.0",
        citation=UNITE_EUKARYOTES,
        megabytes=50,
        sequences=(Download(f"{UNITE_FOLDER}/1dda2021-4893-4f2f-b50e-87bfea795267.tgz"),),
    ),
    Entry(
        name="pr2-5.1.0",
        title="PR2 5.1.0",
        marker="18S",
        licence="MIT",
        citation=PR2,
        megabytes=50,
        sequences=(Download(f"{PR2_FOLDER}/pr2_version_5.1.0_SSU_dada2.fasta.gz"),),
        prefixes=("d", "supergroup", "division", "subdivision", "c", "o", "f", "g", "s"),
    ),
    Entry(
        name="midori2-coi-264",
        title="MIDORI2 for GenBank 264, the longest COI of each species",
        marker="COI",
        licence="see reference-midori.info",
        citation=MIDORI2,
        megabytes=50,
        sequences=(Download(f"{MIDORI2_FOLDER}/MIDORI2_LONGEST_NUC_GB264_CO1_QIIME.fasta.gz"),),
        taxonomy=Download(f"{MIDORI2_FOLDER}/MIDORI2_LONGEST_NUC_GB264_CO1_QIIME.taxon.gz"),
    ),
    Entry(
        name="midori2-12s-264",
        title="MIDORI2 for GenBank 264, the longest 12S of each species",
        marker="12S",
        licence="see reference-midori.info",
        citation=MIDORI2,
        megabytes=10,
        sequences=(Download(f"{MIDORI2_FOLDER}/MIDORI2_LONGEST_NUC_GB264_srRNA_QIIME.fasta.gz"),),
        taxonomy=Download(f"{MIDORI2_FOLDER}/MIDORI2_LONGEST_NUC_GB264_srRNA_QIIME.taxon.gz"),
    ),
]
CATALOGUE = {entry.name: entry for entry in ENTRIES}


def entry_named(name: str) -> Entry:
    """Return the entry of this name, in any letter case, or raise ValueError."""
    if name.lower() not in CATALOGUE:
        raise ValueError(f"There is no reference called {name!r}. {advice_on(name)}")
    return CATALOGUE[name.lower()]


def entry_meant_by(path: str | os.PathLike[str]) -> Entry | None:
    """Return the entry whose name stands in place of a file's. A file of that name comes first; a folder does not."""
    if os.path.exists(path) and not os.path.isdir(path):
        return None
    return CATALOGUE.get(os.fspath(path).lower())


def advice_on(unknown_name: str) -> str:
    """Return a sentence that names the references which may have been meant."""
    typed = unknown_name.lower()
    near = [name for name in CATALOGUE if typed in name] or difflib.get_close_matches(typed, CATALOGUE, cutoff=0.7)
    if near:
        return f"Did you mean {' or '.join(near)}?"
    return f"The references that can be given by name are {', '.join(CATALOGUE)}."
