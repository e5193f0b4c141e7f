"""Records that start like one taxon and end like another."""

import numpy as np
from scipy.special import expit

from q2_taxoclass.curation.findings import CHIMERIC, SUSPECT, Finding, last_real_name
from q2_taxoclass.curation.survey import Survey
from q2_taxoclass.reference.library import Library

# Two parents together explain a chimera with fewer edits than any one record does. They explain a natural mosaic better
# too, but seldom save as many edits as remain. So the odds are even where the saving is the remaining edits plus these:
EXTRA_SAVING = 6
STEEPNESS = 3  # Twice that saving gives odds of eight to one.


def find_chimeric(library: Library, survey: Survey) -> list[Finding]:
    taxonomy = library.taxonomy
    chimeras = survey.chimeras
    findings = []
    for sequence in np.flatnonzero(chimeras.first >= 0).tolist():
        edits_to_one, edits_to_two = chimeras.edits[sequence]
        confidence = expit(STEEPNESS * np.log((edits_to_one - edits_to_two) / (edits_to_two + EXTRA_SAVING)))
        if confidence < SUSPECT:
            continue
        first_parent = chimeras.first[sequence]
        evidence = (
            f"It starts like {last_real_name(taxonomy, first_parent)} and ends like "
            f"{last_real_name(taxonomy, chimeras.second[sequence])}. It is {edits_to_two:,} edits from the two "
            f"together, and {edits_to_one:,} from any one record."
        )
        n_shared_ranks = chimeras.depths[sequence]
        common_ancestor = taxonomy.lineages[first_parent, n_shared_ranks - 1] if n_shared_ranks else -1
        for owner in range(library.owners.starts[sequence], library.owners.starts[sequence + 1]):
            taxon = library.owners.taxa[owner]
            disputed = taxonomy.lineages[taxon, min(n_shared_ranks, taxonomy.depths[taxon] - 1)]
            witness = survey.witnesses[owner]
            findings.append(Finding(owner, CHIMERIC, disputed, common_ancestor, confidence, witness, evidence))
    return findings
