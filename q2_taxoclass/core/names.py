"""Telling the name of an organism from a placeholder for a missing name."""

import re
from functools import lru_cache

RANK_PREFIX = re.compile(r"^(?:(?:[a-z]{1,2}|D_\d+)__|[a-z]:)")  # as in QIIME 2, early SILVA releases and SINTAX
# What Greengenes, SILVA, UNITE, PR2 and NCBI write where they have no name. GTDB's numbered species, such as
# 'sp002413745', are names: each stands for one group of genomes.
PLACEHOLDER_WORDS = (
    "uncultured|uncultivated|unidentified|unclassified|unknown|unassigned|undetermined|unnamed|norank|ambiguous|incertae|"
    "metagenome|environmental|bacterium|archaeon|eukaryote|organism|fungus|gut$|spp?"
)
PLACEHOLDER = re.compile(rf"^(?:n/?a|none|null|[\W_]*)$|(?:^|[\W_])(?:{PLACEHOLDER_WORDS})(?:$|[\W_])", re.IGNORECASE)
REPEATED_PARENT = re.compile(r"_X{2,}$|[a-z]{3}(?:ae|ea|ia|les|ta)_X$")  # PR2's; GTDB's 'Bacillus_X' is a genus


@lru_cache(maxsize=1 << 16)
def is_real_name(name: str) -> bool:
    """Tell whether the name of one rank says which organism it is.

    >>> [is_real_name(name) for name in ("g__Blautia", "g__", "s__Russula_sp", "uncultured bacterium")]
    [True, False, False, False]
    """
    bare = RANK_PREFIX.sub("", name)
    return not (PLACEHOLDER.search(bare) or REPEATED_PARENT.search(bare))
