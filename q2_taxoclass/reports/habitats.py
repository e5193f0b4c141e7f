"""The section that says which habitat a study looks like, and what that habitat would gain."""

import numpy as np
import pandas as pd

from q2_taxoclass.core.calls import CHOSEN_BY
from q2_taxoclass.data.habitats import HABITATS
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.resemblance import MIN_PREVALENCE, MIN_TYPICAL, NO_HABITAT, Resemblance
from q2_taxoclass.reports.names import in_words
from q2_taxoclass.reports.page import Headline, Section
from q2_taxoclass.reports.tables import SHARE, percent

TITLE = "Habitat"
# A study looks like no habitat if fewer of its samples look like any. A few controls or stray samples always may.
MIN_FITTING = 0.25
# A study looks like one habitat if half of its samples do, and this share of those that look like any.
MIN_AGREEING = 0.7
GAIN = "Their reads whose tie it would settle"
TYPICAL = "Their reads that are typical of it"


def habitat_summary(calls: StudyCalls, resemblance: Resemblance) -> Headline:
    """Return the sentence for the top of the page, with its section."""
    text = [
        "A habitat is a table of how common each species is in one kind of sample. Given to classify, it decides among "
        "the species that a read cannot tell apart. The habitats in this package hold bacteria and archaea only. Give "
        "one only if your samples really come from it.",
        f"A genus or a species is typical of a habitat if {MIN_PREVALENCE:.0%} of the habitat's samples have it.",
    ]
    table = _by_habitat(calls, resemblance)
    if not calls.samples:
        return Headline(_hint(table), Section(TITLE, text))
    text[-1] += (
        f" A sample looks like a habitat if at least {MIN_TYPICAL:.0%} of its reads are typical of it, and no other "
        "such habitat makes its reads more likely. Besides settling ties, a habitat names some reads that now "
        "stop as new species, which these calls cannot show."
    )
    shown = table.dropna(axis=1, how="all").reset_index() if len(table) else None
    section = Section(TITLE, text, table=shown, formats={TYPICAL: SHARE, GAIN: SHARE})
    return Headline(_conclusion(calls, table), section)


def _hint(table: pd.DataFrame) -> str:
    if table.empty:
        return "These features look like none of the habitats in this package."
    habitat = table.index[0]
    text = f"Of the features, {percent(table.loc[habitat, TYPICAL])} are typical of the habitat {habitat}"
    if table.loc[habitat, GAIN] > 0:
        text += f", and it would settle the ties of about {percent(table.loc[habitat, GAIN])}"
    return f"{text}. Give the samples too, to see which of them look like it."


def _by_habitat(calls: StudyCalls, resemblance: Resemblance) -> pd.DataFrame:
    """Return a row for each habitat that some sample looks like, the commonest first."""
    can_gain = calls.where(lambda call: bool(call.candidates)).any() and not _has_prior(calls)
    settled_shares = calls.shares_by_sample(resemblance.favourites != "")
    rows = []
    for habitat in np.setdiff1d(resemblance.habitats, [NO_HABITAT]):
        is_like = resemblance.habitats == habitat
        reads = calls.sample_reads[is_like]
        typical = np.average(resemblance.typical_shares[is_like, habitat], weights=reads)
        gain = np.average(settled_shares[is_like, habitat], weights=reads) if can_gain else np.nan
        rows.append((HABITATS[habitat], is_like.sum(), typical, gain))
    table = pd.DataFrame(rows, columns=["Habitat", "Samples", TYPICAL, GAIN]).set_index("Habitat")
    return table.sort_values("Samples", ascending=False, kind="stable")


def _has_prior(calls: StudyCalls) -> bool:
    return bool(calls.has_reason(*CHOSEN_BY.values()).any())


def _conclusion(calls: StudyCalls, table: pd.DataFrame) -> str:
    n_samples = np.count_nonzero(calls.sample_reads)
    n_fitting = table["Samples"].sum()
    if n_fitting < MIN_FITTING * n_samples:
        return "This study looks like none of the habitats in this package."

    habitat = table.index[0]
    n_alike = table["Samples"].iloc[0]
    if n_alike < max(n_samples / 2, MIN_AGREEING * n_fitting):
        parts = [f"{name} ({n:,})" for name, n in table["Samples"].items()]
        if n_fitting < n_samples:
            parts.append(f"none ({n_samples - n_fitting:,})")
        return f"No one habitat suits this study. Its {n_samples:,} samples look like {in_words(parts)}."

    text = f"This study looks like the habitat {habitat}"
    text += f" ({n_alike:,} of {n_samples:,} samples)." if n_samples > 1 else "."
    gain = table.loc[habitat, GAIN]
    if gain > 0:
        text += f" Classifying with that habitat would settle the ties of about {percent(gain)} of their reads."
    return text
