"""The page on a study's own calls."""

from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.classifiers.neighbors.novelty import Novelty
from q2_taxoclass.core.ranks import ORGANELLES, PROKARYOTES
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.evaluation.calls import CHANGES, SAME, Calls
from q2_taxoclass.pipeline.stops import CHIMERA, FAR, OFF_CHECKLIST
from q2_taxoclass.reference.clades import FAMILY, GENUS, SPECIES
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.methods import Fit, methods
from q2_taxoclass.reports.names import at_rank, last_names
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.runtime.wording import counted

ABUNDANT = 1e-4  # of all reads. A study has at most 10,000 such features.
NEW_BELOW = 0.97  # identity. Nearer reads that stop as a 'new species' are as often variants of a known one.
# A sample stands out if its share of named reads is below the median by this much, and by three robust deviations.
STANDING_OUT = 0.2
MANY_AT_DOMAIN = 0.01  # of the reads
FAR_FROM_ASSUMED = 0.1  # of the features, which is about the error of the estimate
UNCERTAINTY = 3  # the factor by which an estimate of wrong names may be off, as docs/methods/accuracy.md measures


def classification_page(calls: Calls, classifier: Classifier | None, other: Any) -> str:
    novelty = None
    if isinstance(classifier, Neighbors) and "Identity" in calls.table:
        novelty = classifier.novelty_of(calls.table["Identity"].dropna().to_numpy())
    flags, warnings = _flags(calls), _organelles(calls, classifier)
    sections = [
        _ranks(calls),
        _reasons(calls),
        *([_samples(calls)] if calls.samples else []),
        _needing_a_look(calls, flags),
        Section("Features", ["These are all the features, the commonest first."], table=_features(calls, slice(None))),
        _novelty(calls, novelty, classifier),
        *([] if other is None else _comparison(calls, other["Taxon"] if isinstance(other, pd.DataFrame) else other)),
        methods(Fit.of(classifier), {}) if classifier else Section("Methods", ["Give the classifier too."]),
    ]
    verdict = [_how_far(calls), _how_wrong(calls, novelty), _most_urgent(calls, flags), *warnings]
    return render("Classification summary", verdict, sections)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _unit(calls: Calls) -> str:
    return "reads" if calls.samples else "features"


def _how_far(calls: Calls) -> str:
    shares = [
        f"{calls.reads @ calls.named[rank] / calls.reads.sum():.0%} have a name {at_rank(rank)}"
        for rank in _judged(calls)
    ]
    total = counted(len(calls.table), "feature")
    if calls.samples:
        total = f"{counted(round(calls.reads.sum()), 'read')} of {total} in {counted(len(calls.samples.ids), 'sample')}"
    return f"Of {total}, {' and '.join(shares)}."


def _judged(calls: Calls) -> list[str]:
    return list(calls.named.filter(["Genus", "Species"])) or [calls.named.columns[-1]]


def _how_wrong(calls: Calls, novelty: Novelty | None) -> str:
    if "Confidence" not in calls.table:
        return "The calls have no confidences, so the number of wrong names cannot be estimated."
    parts = []
    for rank in _judged(calls):
        n_named = int(calls.named[rank].sum())
        n_wrong = calls.chances_of_error(rank, novelty if rank in ("Genus", "Species") else None).sum()
        low, high = n_wrong / UNCERTAINTY, min(np.ceil(n_wrong * UNCERTAINTY), n_named)
        parts.append(
            f"about {n_wrong:,.0f} ({low:,.0f} to {high:,.0f}) of the {n_named:,} features named {at_rank(rank)}"
        )
    basis = "" if novelty else ", judging by confidences alone, and for more if many are new to the reference"
    return f"The name is wrong for {' and for '.join(parts)}{basis}."


def _flags(calls: Calls) -> dict[str, np.ndarray]:
    reasons, identities = calls.table["Reason"].str, calls.table.get("Identity", np.nan)
    is_off_target = (calls.last_ranks == UNASSIGNED) | reasons.contains(FAR)
    flags = {
        "off target": is_off_target & ~reasons.contains(CHIMERA),
        "chimeric": reasons.contains(CHIMERA),
        "probably new": ~is_off_target & (identities < NEW_BELOW) & ~reasons.contains(CHIMERA) & (reasons.len() > 0),
        "off the checklist": reasons.contains(OFF_CHECKLIST),
    }
    return {name: np.asarray(marks) for name, marks in flags.items()}


def _most_urgent(calls: Calls, flags: dict[str, np.ndarray]) -> str:
    name = max(flags, key=lambda name: calls.reads @ flags[name])
    if not flags[name].any():
        return "Nothing in these calls marks a feature as needing a look."
    share = calls.reads @ flags[name] / calls.reads.sum()
    features = counted(int(flags[name].sum()), "feature")
    return f"Look first at the {features} marked as {name}: {share:.1%} of the {_unit(calls)}."


def _organelles(calls: Calls, classifier: Classifier | None) -> list[str]:
    """Without the classifier, the calls are all that is known of the reference."""
    taxonomy = classifier.model.taxonomy if classifier else calls.taxonomy
    names = {name.bare for name in taxonomy.names}
    lacking = sorted(ORGANELLES - {name.lower() for name in names})
    share = calls.reads @ (calls.last_ranks == calls.named.columns[0]) / calls.reads.sum()
    if names.isdisjoint(PROKARYOTES) or not lacking or share < MANY_AT_DOMAIN:
        return []
    return [
        f"Warning: {share:.1%} of the {_unit(calls)} stop at the domain, and no {'taxon' if classifier else 'call'} "
        f"is labelled {' or '.join(lacking)}. They may be a host's or a plant's organelles, which a filter by those "
        "names will not remove. Remove the features that have no phylum, or use a reference that has organelles."
    ]


def _ranks(calls: Calls) -> Section:
    shares = pd.DataFrame({"Reads": calls.reads @ calls.named / calls.reads.sum(), "Features": calls.named.mean()})
    shares = shares.loc[calls.named.columns, slice(None) if calls.samples else ["Features"]]
    text = "This is the share that has a real name at each rank. A placeholder, such as 'uncultured', is no name."
    return Section(
        "How far the names go",
        [text],
        charts.named_shares(shares),
        downloads={"ranks": shares.rename_axis("Rank").reset_index()},
    )


def _totals(calls: Calls, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the features, and the share of the reads, of each group of the table's rows."""
    totals = table.groupby(keys)["Reads"].agg(["size", "sum"]).sort_values("sum", ascending=False, kind="stable")
    shares = (totals["sum"] / table["Reads"].sum()).map(_percent)
    return pd.DataFrame(
        {"Features": totals["size"].astype(object), f"Share of the {_unit(calls)}": shares}
    ).reset_index()


def _reasons(calls: Calls) -> Section:
    table = calls.table.assign(**{"Last rank with a name": calls.last_ranks})
    text = (
        "In a tie, the amplicon fits several known taxa. A 'new' taxon is one that the reference may lack."
        if table["Reason"].any()
        else "These calls do not say why they stop."
    )
    return Section(
        "Where the calls stop, and why", [text], table=_totals(calls, table, ["Last rank with a name", "Reason"])
    )


def _samples(calls: Calls) -> Section:
    assert calls.samples
    reasons = calls.table["Reason"].str
    stops = {"Tie": reasons.startswith("tie"), "New": reasons.startswith("new"), "Chimera": reasons.contains(CHIMERA)}
    marks = calls.named.iloc[:, -6:].assign(
        Unassigned=calls.last_ranks == UNASSIGNED, **{name: one for name, one in stops.items() if one.any()}
    )
    shares, reads = (
        pd.DataFrame(calls.by_sample(marks.to_numpy()), columns=marks.columns),
        calls.samples.counts.sum(axis=1),
    )
    named = shares[_judged(calls)[0]].where(reads > 0)
    stands_out = named.median() - named > max(STANDING_OUT, 3 * 1.48 * (named - named.median()).abs().median())
    table = pd.DataFrame(
        {"Sample": calls.samples.ids, "Stands out": np.where(stands_out, "yes", ""), "Reads": reads.round().astype(int)}
    )
    table = table.astype(object).join(shares.map(_percent)).loc[named.sort_values(kind="stable").index]
    text = (
        f"The columns give the share of each sample's reads that is named at each rank, or stops for each reason. "
        f"{int(stands_out.sum()):,} of the samples stand out, with far fewer names {at_rank(_judged(calls)[0])} than "
        "most. Controls and samples that are rich in host DNA often do."
    )
    return Section("Samples", [text], table=table)


def _features(calls: Calls, chosen: Any) -> pd.DataFrame:
    table = calls.table[chosen].sort_values("Reads", ascending=False, kind="stable")
    table = table.assign(Reads=table["Reads"].round().astype(int))
    columns = (
        ["Reads"] * bool(calls.samples) + ["Taxon", "Confidence", "Identity"] + ["Reason"] * bool(table["Reason"].any())
    )
    return table.filter([*columns, "Candidates"]).rename_axis("Feature ID").reset_index()


def _shortened(labels: pd.Series) -> pd.Series:
    return labels.map({label: last_names(str(label)) for label in labels.unique()})


def _needing_a_look(calls: Calls, flags: dict[str, np.ndarray]) -> Section:
    is_abundant = calls.reads >= ABUNDANT * calls.reads.sum() * bool(calls.samples)
    tables = {
        name: _features(calls, marks & is_abundant) for name, marks in flags.items() if (marks & is_abundant).any()
    }
    if not tables:
        return Section(
            "Features that need a look", ["No abundant feature is off target, chimeric or far from its references."]
        )
    table = pd.concat(tables, names=["Marked as"]).reset_index(level=0).fillna({"Reason": ""})
    table = table.sort_values("Reads", ascending=False, kind="stable") if calls.samples else table
    text = [
        f"A feature is probably new if it is under {NEW_BELOW:.0%} identical to every reference."
        + f" Only features with at least {ABUNDANT:.2%} of all reads are listed." * bool(calls.samples),
        "Each download lists IDs, and works as the metadata of 'qiime feature-table filter-features'.",
    ]
    downloads = {name.replace(" ", "-"): one[["Feature ID"]] for name, one in tables.items()}
    return Section("Features that need a look", text, table=table, downloads=downloads)


def _novelty(calls: Calls, novelty: Novelty | None, classifier: Classifier | None) -> Section:
    title = "What is new to the reference"
    if not (novelty and classifier):
        return Section(title, ["This estimate needs the calls of neighbors, and that classifier."])
    levels, reads = {"Family": FAMILY, "Genus": GENUS, "Species": SPECIES}, calls.reads[calls.table["Identity"].notna()]
    estimated = novelty.estimated[:, list(levels.values())]
    table = pd.DataFrame(
        {
            "Features": estimated.mean(axis=0),
            "Reads": reads @ estimated / reads.sum(),
            "Assumed by the classifier": novelty.assumed_shares[list(levels.values())],
        },
        pd.Index(levels, name="Of a missing"),
    ).drop(columns=[] if calls.samples else "Reads")
    text = [
        "These shares are estimated from the identities of all features together, and may be off by 0.1. For ITS "
        "they are too low. Sequencing errors look like new species, so the shares hold for denoised features only."
    ]
    found, assumed = table.loc["Genus", "Features"], table.loc["Genus", "Assumed by the classifier"]
    if found - assumed > FAR_FROM_ASSUMED:
        advised = (
            max(classifier.model.settings["novelty"], 1e-4)
            * found
            / (1.001 - found)
            * (1 - assumed)
            / max(assumed, 1e-4)
        )
        text.append(
            "Far more features are of missing genera than the classifier assumed, so its confidence in a genus is too "
            f"high for features that match no reference closely. If they matter to you, "
            f"fit again with novelty {min(advised, 1):.2g}."
        )
    return Section(title, text, table=table.map("{:.0%}".format).reset_index())


def _comparison(calls: Calls, other: Any) -> list[Section]:
    changes = calls.changes_from(other)
    totals = _totals(calls, changes, ["Change"]).sort_values("Change", key=lambda one: one.map(CHANGES.index))
    text = (
        f"The two have {counted(len(changes), 'feature')} in common. Two calls conflict if they have different names "
        "at the last rank that both name. Prefixes, placeholders and renamed higher ranks make no difference."
    )
    changed = changes[changes["Change"] != SAME]
    changed = changed.assign(
        **{"This call": _shortened(changed["Taxon"]), "The other call": _shortened(changed["Other"])}
    )
    largest = _totals(
        calls, changes.assign(**changed[["This call", "The other call"]]), ["Change", "This call", "The other call"]
    )
    return [
        Section("Beside the other classification", [text], table=totals.rename(columns={"Change": "This call is"})),
        *([Section("The largest changes", table=largest)] if len(changed) else []),
    ]
