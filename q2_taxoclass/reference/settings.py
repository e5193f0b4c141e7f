"""The parameters that say how a reference is prepared, for every fit and for cross-validation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from q2_taxoclass.core.sequences import MAX_LENGTH, MIN_BASES
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.cutting import cut_to_amplicon
from q2_taxoclass.runtime.parameters import checked_values, n_jobs_parameter, parameter
from q2_taxoclass.search.primers import Primers, primer_parameter


@dataclass(kw_only=True, eq=False, repr=False)
class ReferenceSettings:
    f_primer: str | None = primer_parameter(
        None,
        "The forward primer, from 5' to 3'. With r_primer, it cuts the reference sequences to your amplicon, which "
        "makes the classifier smaller and quicker.",
    )
    r_primer: str | None = primer_parameter(None, "The reverse primer, from 5' to 3'. Do not reverse-complement it.")
    read_length: int | None = parameter(
        None,
        "Cut the reference sequences, or their amplicons, to their first N bases, to match reads of that length.",
        int,
        low=MIN_BASES,
        high=MAX_LENGTH,
    )
    ignore_unlabelled: bool = parameter(
        False, "Leave out reference sequences that have no taxonomy. Otherwise they are an error."
    )
    n_jobs: int | str = n_jobs_parameter()

    def build_reference(self, reads: Any, taxonomy: Any) -> Reference:
        settings, cut = checked_values(self), None
        if self.f_primer and self.r_primer:
            cut = partial(cut_to_amplicon, primers=Primers.of(self.f_primer, self.r_primer), n_jobs=settings["n_jobs"])
        elif self.f_primer or self.r_primer:
            raise ValueError("An amplicon needs two primers. Give both f_primer and r_primer, or neither.")
        return Reference.build(reads, taxonomy, settings["read_length"], settings["ignore_unlabelled"], cut)
