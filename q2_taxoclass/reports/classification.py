"""The page on a study's own calls."""

from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.core.calls import CHOSEN_BY, Reason
from q2_taxoclass.data.habitats import HABITATS
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.changes import CHANGES, CONFLICT, DEEPER, RENAMED, SAME, SHALLOWER, find_changes
from q2_taxoclass.evaluation.origin import check_classifier, settings_of
from q2_taxoclass.evaluation.resemblance import NO_HABITAT, Resemblance, find_resemblance
from q2_taxoclass.reference.clades import FAMILY, GENUS, SPECIES
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.attention import attention_summary, is_organelle, organelle_warnings
from q2_taxoclass.reports.features import (
    FEATURE_FORMATS,
    FEATURE_SHARE,
    READ_SHARE,
    feature_table,
    features_and_reads,
    totals,
)
from q2_taxoclass.reports.habitats import habitat_summary
from q2_taxoclass.reports.methods import Fit, methods
from q2_taxoclass.reports.names import at_rank, first_few, in_words
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.tables import COUNT, LINEAGE, OTHER_LINEAGE, SHARE, percent
from q2_taxoclass.runtime.wording import counted

SURE = 0.9  # the confidence under which the top of the page counts a name as less sure
# A sample stands out if its share of named reads is below the median by this much, and by so many standard deviations.
MIN_SHORTFALL = 0.2
MIN_DEVIATIONS = 3
DEVIATION_PER_MEDIAN_DEVIATION = 1.48  # in a normal distribution
FAR_FROM_ASSUMED = 0.1  # of the features, which is about the error of the estimate of what is new
CHANGE_MEANINGS = {
    SAME: "Both calls end in the same name, whatever their prefixes, placeholders and higher ranks.",
    RENAMED: "Both end in the same clade, which the two references call otherwise: Blautia and Blautia_A, or Segatella "
    "copri and Prevotella copri. A genus that only one side has is the genus in which the other has its species.",
    DEEPER: "The two agree as far as the other call goes, and this one goes further.",
    SHALLOWER: "The two agree as far as this call goes, and the other goes further.",
    CONFLICT: "They have different clades at the last rank that both name.",
}


def classification_page(calls: StudyCalls, classifier: Classifier | None, other: Any, source: str = "") -> str:
    """`other` is another classification to compare with, or None. `source` names the file of the calls, if any."""
    if classifier:
        check_classifier(calls, classifier)
    resemblance = find_resemblance(calls)
    ranks = _ranks(calls)
    reasons = _reasons(calls)
    features = _features(calls)
    attention = attention_summary(calls)
    habitat = habitat_summary(calls, resemblance)

    verdict = [
        Headline(_how_far(calls), ranks),
        Headline(_how_decided(calls), reasons),
        Headline(_how_sure(calls), features),
        attention,
        habitat,
        *map(Headline, organelle_warnings(calls, classifier)),
    ]
    sections = [ranks, reasons, _samples(calls, resemblance), attention.section, features, habitat.section]
    sections.append(_novelty(calls, classifier))
    if other is not None:
        changes = find_changes(calls, StudyCalls.of(other))
        comparison = _comparison(calls, changes)
        sections += [comparison, _changed_calls(calls, changes)]
        verdict.append(Headline(_how_different(changes), comparison))
    sections.append(_methods(calls, classifier))
    return render(_title(calls, source), [one for one in verdict if one.text], list(filter(None, sections)))


def _title(calls: StudyCalls, source: str) -> str:
    title = f"Calls of {source}" if source else "Calls"
    if calls.samples:
        return f"{title} for {first_few(calls.samples.ids, 'samples')}"
    return f"{title} for {counted(len(calls.table), 'feature')}"


def _main_ranks(calls: StudyCalls) -> list[str]:
    titles = list(calls.is_named.columns)
    return [title for title in ("Genus", "Species") if title in titles] or titles[-1:]


def _how_far(calls: StudyCalls) -> str:
    shares = [
        f"{percent(calls.share_of(calls.is_named[rank]))} have a name {at_rank(rank)}" for rank in _main_ranks(calls)
    ]
    total = counted(len(calls.table), "feature")
    if calls.samples:
        total = f"{counted(round(calls.reads.sum()), 'read')} of {total} in {counted(len(calls.samples.ids), 'sample')}"
    return f"Of {total}, {in_words(shares)}."


def _how_decided(calls: StudyCalls) -> str:
    sentences = []
    for source, reason in CHOSEN_BY.items():
        is_chosen = calls.has_reason(reason)
        if is_chosen.any():
            sentences.append(f"The {source} chose the name of {features_and_reads(calls, is_chosen)}.")
    is_tied = calls.has_reason(Reason.TIE)
    if is_tied.any():
        sentences.append(f"Known taxa tie for {features_and_reads(calls, is_tied)}.")
    return " ".join(sentences)


def _how_sure(calls: StudyCalls) -> str:
    rank = _main_ranks(calls)[-1]
    if "Confidence" not in calls.table:
        return ""
    confidences = calls.table["Confidence"][calls.is_named[rank]]
    if confidences.empty or not confidences.between(0, 1).all():
        return ""
    return (
        f"The confidence is under {SURE} for {(confidences < SURE).sum():,} of the "
        f"{counted(len(confidences), 'feature')} with a name {at_rank(rank)}."
    )


def _ranks(calls: StudyCalls) -> Section:
    shares = pd.DataFrame({"Features": calls.is_named.mean()})
    if calls.samples:
        shares.insert(0, "Reads", calls.is_named.apply(calls.share_of))
    text = (
        "This is the share that has a real name at each rank. A placeholder, such as 'uncultured', is no name, and "
        "neither is a group of tied taxa."
    )
    downloads = {"ranks": shares.rename_axis("Rank").reset_index()}
    return Section("How far the names go", [text], charts.named_shares(shares), downloads=downloads)


def _reasons(calls: StudyCalls) -> Section:
    keys = ["Last rank with a name"]
    if (calls.table["Reason"] != "").any():
        keys.append("Reason")
        text = (
            "In a tie, the amplicon fits several known taxa. A 'new' taxon is one that the reference may lack. A name "
            "that was 'chosen' is one that the read alone would not have got."
        )
    else:
        text = "These calls do not say why they stop."
    table = totals(calls, calls.table.assign(**{keys[0]: calls.last_ranks}), keys)
    return Section("Where the calls stop, and why", [text], table=table, formats=FEATURE_FORMATS)


def _samples(calls: StudyCalls, resemblance: Resemblance) -> Section | None:
    if not calls.samples:
        return None
    stops = {
        "Unassigned": calls.where(lambda call: not call.names),
        "Organelle": calls.where(is_organelle),
        "Tie": calls.has_reason(Reason.TIE),
        "New": calls.where(lambda call: bool(call.reason and call.reason.is_new)),
        "Chimera": calls.has_reason(Reason.CHIMERA),
    }
    titles = list(calls.is_named.columns)
    # There is room for the second rank and the last three, which in most references are phylum, and family to species.
    marks = calls.is_named[[title for title in titles if title in titles[1:2] + titles[-3:]]]
    marks = marks.assign(**{title: has_it for title, has_it in stops.items() if has_it.any()})
    shares = pd.DataFrame(calls.shares_by_sample(marks.to_numpy()), columns=marks.columns)

    rank = _main_ranks(calls)[0]
    named_shares = pd.Series(calls.shares_by_sample(calls.is_named[[rank]].to_numpy())[:, 0])
    stands_out = _stands_out(named_shares)
    table = pd.DataFrame({"Sample": calls.samples.ids, "Stands out": np.where(stands_out, "yes", "")})
    if (resemblance.habitats != NO_HABITAT).any():
        table["Looks like"] = ["" if habitat == NO_HABITAT else HABITATS[habitat] for habitat in resemblance.habitats]
    table["Reads"] = calls.sample_reads
    text = (
        "The columns give the share of each sample's reads that is named at some ranks, or stops for each reason. "
        f"Samples with far fewer names {at_rank(rank)} than most stand out, and come first: {stands_out.sum():,} of "
        f"{len(table):,}. Controls and samples that are rich in host DNA often do."
    )
    least_named_first = table.join(shares).loc[named_shares.sort_values(kind="stable").index]
    return Section("Samples", [text], table=least_named_first, formats={"Reads": COUNT} | dict.fromkeys(shares, SHARE))


def _stands_out(shares: pd.Series) -> pd.Series:
    shortfalls = shares.median() - shares
    deviation = DEVIATION_PER_MEDIAN_DEVIATION * shortfalls.abs().median()
    return shortfalls > max(MIN_SHORTFALL, MIN_DEVIATIONS * deviation)


def _features(calls: StudyCalls) -> Section:
    order = ", the commonest first" if calls.samples else ""
    text = [
        f"These are all the features{order}. Search for a clade of any rank to get exactly its rows. The download has "
        "their whole lineages. To find a name among the candidates, filter that column."
    ]
    rows = calls.table
    if len(calls.without_reads):
        rows = pd.concat([rows, calls.without_reads])
        text.append(
            f"The samples have no reads of {counted(len(calls.without_reads), 'feature')}. Those are listed here, and "
            "count nowhere else on this page."
        )
    return Section("Features", text, table=feature_table(calls, rows), formats=FEATURE_FORMATS)


def _novelty(calls: StudyCalls, classifier: Classifier | None) -> Section:
    title = "What is new to the reference"
    missing = Section(title, ["This estimate needs the calls of neighbors, and that classifier."])
    if not isinstance(classifier, Neighbors) or "Identity" not in calls.table:
        return missing
    aligned = calls.table[calls.table["Identity"].notna() & ~calls.is_outgroup]
    novelty = classifier.novelty_of(aligned["Identity"].to_numpy())
    if novelty is None:
        return missing

    levels = [FAMILY, GENUS, SPECIES]
    chances = novelty.estimated[:, levels]
    table = pd.DataFrame({"Of a missing": ["Family", "Genus", "Species"], FEATURE_SHARE: chances.mean(axis=0)})
    if calls.samples:
        table[READ_SHARE] = np.average(chances, axis=0, weights=aligned["Reads"])
    table["Share that the classifier assumed"] = novelty.assumed_shares[levels]
    text = [
        "These shares are estimated from the identities of all features together, and may be off by ten points. For "
        "ITS they are too low. Sequencing errors look like new species, so the shares hold for denoised features only."
    ]
    found = novelty.estimated[:, GENUS].mean()
    assumed = novelty.assumed_shares[GENUS]
    if found - assumed > FAR_FROM_ASSUMED:
        advised = _advised_novelty(classifier.model.settings["novelty"], found, assumed)
        text.append(
            "Far more features are of missing genera than the classifier assumed, so its confidence in a genus is too "
            "high for features that match no reference closely. If they matter to you, fit again with novelty "
            f"{advised:.2g}."
        )
    return Section(title, text, table=table, formats=dict.fromkeys(table.columns[1:], SHARE))


def _advised_novelty(setting: float, found: float, assumed: float) -> float:
    """Raise the setting, which is odds, as much as the odds that were found exceed the assumed ones."""
    smallest = 1e-4  # A setting of 0 assumes nothing to be new, and no factor would raise it.
    found_odds = found / max(1 - found, smallest)
    assumed_odds = max(assumed, smallest) / (1 - assumed)
    return min(max(setting, smallest) * found_odds / assumed_odds, 1)


def _how_different(changes: pd.DataFrame) -> str:
    n_conflicts = (changes["Change"] == CONFLICT).sum()
    return (
        f"The other classification is in conflict for {n_conflicts:,} of the {counted(len(changes), 'feature')} that "
        f"both have ({percent(n_conflicts / len(changes))})."
    )


def _comparison(calls: StudyCalls, changes: pd.DataFrame) -> Section:
    table = totals(calls, changes, ["Change"]).sort_values("Change", key=lambda names: names.map(CHANGES.index))
    in_conflict = list(changes.index[changes["Change"] == CONFLICT])
    return Section(
        "Beside the other classification",
        [f"The two have {counted(len(changes), 'feature')} in common."],
        table=table.rename(columns={"Change": "This call is"}),
        formats=FEATURE_FORMATS,
        terms={change.capitalize(): meaning for change, meaning in CHANGE_MEANINGS.items()},
        id_lists={"in-conflict": in_conflict} if in_conflict else {},
    )


def _changed_calls(calls: StudyCalls, changes: pd.DataFrame) -> Section | None:
    table = totals(calls, changes, ["Change", "Taxon", "Other"])
    table = table[table["Change"] != SAME].rename(columns={"Taxon": "This call", "Other": "The other call"})
    if table.empty:
        return None
    formats = FEATURE_FORMATS | {"This call": LINEAGE, "The other call": OTHER_LINEAGE}
    text = "A search looks in this classification's calls. To find a name in the other's, filter that column."
    return Section("The largest changes", [text], table=table, formats=formats)


def _methods(calls: StudyCalls, classifier: Classifier | None) -> Section:
    if classifier is None:
        return Section("Methods", ["Give the classifier too, and this section will describe it and its reference."])
    section = methods(Fit.of(classifier), settings_of(calls))
    if "checksum" not in calls.known_settings:
        section.text.append(
            "Every call is a lineage of this classifier. A table cannot show more than that, so make sure that it is "
            "the one that made them."
        )
    return section
