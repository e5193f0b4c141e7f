"""The action that gives a named reference."""

from q2_types.feature_data import DNAFASTAFormat, TSVTaxonomyFormat

from q2_taxoclass.data.catalogue import entry_named
from q2_taxoclass.io.references import write_named_reference
from q2_taxoclass.runtime.progress import reporting


def get_reference(name: str) -> tuple[DNAFASTAFormat, TSVTaxonomyFormat]:
    reads = DNAFASTAFormat()
    taxonomy = TSVTaxonomyFormat()
    with reporting():
        write_named_reference(entry_named(name), str(reads), str(taxonomy))
    return reads, taxonomy
