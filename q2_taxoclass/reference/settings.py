"""The parameters that say how a reference is prepared, for every fit and for cross-validation."""

import re
from dataclasses import dataclass
from typing import ClassVar

from q2_taxoclass.core.names import RANK_WORDS, Rank
from q2_taxoclass.core.sequences import MAX_LENGTH, MIN_BASES
from q2_taxoclass.runtime.parameters import Settings, n_jobs_parameter, parameter
from q2_taxoclass.search.primers import Primers, primer_parameter

RANK_LIST = re.compile(rf"\W*(?:(?:{'|'.join(RANK_WORDS)}|clade)(?:\W+|$))+", re.IGNORECASE)


@dataclass(kw_only=True, eq=False, repr=False)
class ReferenceSettings(Settings):
    merges_labels: ClassVar[bool] = True  # whether strains count with their species, and a genus gets one lineage

    f_primer: str | None = primer_parameter(
        None,
        "The forward primer, from 5' to 3'. With r_primer, it cuts the reference sequences to your amplicon, which "
        "makes the classifier smaller and quicker. For a pool of several pairs, list the primers with commas.",
    )
    r_primer: str | None = primer_parameter(None, "The reverse primer, from 5' to 3'. Do not reverse-complement it.")
    read_length: int | None = parameter(
        None,
        "Cut the reference sequences, or their amplicons, to their first N bases, to match reads of that length.",
        int,
        low=MIN_BASES,
        high=MAX_LENGTH,
    )
    ranks: str | None = parameter(
        None,
        "The rank of each name in a lineage, such as 'domain,phylum,class,order,family,genus'. Write 'clade' for a "
        "name that has no rank. By default they are told from prefixes, column titles and the names themselves.",
        str,
        pattern=RANK_LIST,
        pattern_help="the names of ranks with commas between them, such as 'family,subfamily,clade,genus,species'",
    )
    ignore_unlabelled: bool = parameter(
        False, "Leave out reference sequences that have no taxonomy. Otherwise they are an error."
    )
    n_jobs: int | str = n_jobs_parameter()

    @property
    def stated_ranks(self) -> list[Rank]:
        return [RANK_WORDS.get(word, Rank.NONE) for word in re.findall(r"\w+", (self.ranks or "").lower())]

    def _check_together(self) -> None:
        named = [rank for rank in self.stated_ranks if rank != Rank.NONE]
        if named != sorted(set(named)):
            raise ValueError(f"ranks is {self.ranks!r}. Name each rank once, from the highest down.")
        if bool(self.f_primer) != bool(self.r_primer):
            raise ValueError("An amplicon needs two primers. Give both f_primer and r_primer, or neither.")
        if self.f_primer and self.r_primer:
            Primers.pool(self.f_primer, self.r_primer)
