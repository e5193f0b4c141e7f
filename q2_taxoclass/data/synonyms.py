"""Other names of the same organism. All names here are in small letters.

The species are from the NCBI Taxonomy of September 2024, which is in the public domain, with a few of GTDB's names for
common species. scripts/make_synonyms.py makes their file. Each of its rows has a current name and an older one, and the
rows are sorted by the current name.
"""

import gzip
from bisect import bisect_left, bisect_right
from functools import cache
from pathlib import Path
from typing import NamedTuple

SYNONYMS_FILE = Path(__file__).with_name("synonyms.tsv.gz")

# The phyla of prokaryotes were given names in '-ota' in 2021, and databases have followed at different times. Each row
# has the current name first.
RENAMED_PHYLA = (
    "acidobacteriota acidobacteria",
    "actinomycetota actinobacteriota actinobacteria",
    "aquificota aquificae",
    "armatimonadota armatimonadetes",
    "bacillota firmicutes",
    "bacteroidota bacteroidetes",
    "campylobacterota campilobacterota epsilonbacteraeota",
    "chlamydiota chlamydiae",
    "chlorobiota chlorobi",
    "chloroflexota chloroflexi",
    "cyanobacteriota cyanobacteria",
    "deferribacterota deferribacteres",
    "deinococcota deinococcus-thermus thermi",
    "elusimicrobiota elusimicrobia",
    "fibrobacterota fibrobacteres",
    "fusobacteriota fusobacteria",
    "gemmatimonadota gemmatimonadetes",
    "lentisphaerota lentisphaerae",
    "methanobacteriota euryarchaeota",
    "mycoplasmatota tenericutes",
    "nitrososphaerota thaumarchaeota",
    "nitrospirota nitrospirae",
    "planctomycetota planctomycetes",
    "pseudomonadota proteobacteria",
    "spirochaetota spirochaetes",
    "synergistota synergistetes",
    "thermodesulfobacteriota desulfobacterota thermodesulfobacteria",
    "thermoproteota crenarchaeota",
    "thermotogota thermotogae",
    "verrucomicrobiota verrucomicrobia",
)
PHYLUM_NAMES = {name: row.split() for row in RENAMED_PHYLA for name in row.split()}


class SpeciesSynonyms(NamedTuple):
    """The file's two columns. The older names of a species are found by bisection, which needs no second dictionary."""

    current: list[str]
    older: list[str]
    current_of: dict[str, str]

    def names_of(self, binomial: str) -> list[str]:
        """Return all the names of a species, the current one first, or nothing if it is known by no other."""
        current = self.current_of.get(binomial, binomial)
        older = self.older[bisect_left(self.current, current) : bisect_right(self.current, current)]
        return [current, *older] if older else []


@cache
def species_synonyms() -> SpeciesSynonyms:
    """Read the shipped synonyms.

    >>> species_synonyms().names_of("prevotella copri")
    ['segatella copri', 'prevotella copri']
    """
    text = gzip.decompress(SYNONYMS_FILE.read_bytes()).decode().lower()
    cells = text.replace("\t", "\n").splitlines()
    current = cells[0::2]
    older = cells[1::2]
    return SpeciesSynonyms(current, older, dict(zip(older, current, strict=True)))
