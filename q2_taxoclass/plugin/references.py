"""The action that gives a named reference."""

from typing import Any

from q2_types.feature_data import DNAFASTAFormat, TSVTaxonomyFormat

from q2_taxoclass.data.catalogue import entry_named
from q2_taxoclass.io.references import write_named_reference
from q2_taxoclass.plugin.messages import reporting

# QIIME 2 takes the view types of several outputs as a plain tuple.
OUTPUTS: Any = (DNAFASTAFormat, TSVTaxonomyFormat)


def get_reference(name: str) -> OUTPUTS:
    reads = DNAFASTAFormat()
    taxonomy = TSVTaxonomyFormat()
    with reporting():
        write_named_reference(entry_named(name), str(reads), str(taxonomy))
    return reads, taxonomy
