"""The page that describes a fitted classifier."""

import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.curation.ties import ReferenceTies
from q2_taxoclass.reports.names import rank_name
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.reference import reference_name, reference_sections, tie_summary
from q2_taxoclass.reports.tables import number_format
from q2_taxoclass.runtime.wording import counted


def classifier_page(classifier: Classifier) -> str:
    model = classifier.model
    summary = model.summary
    ranks = [rank_name(title) for title in model.taxonomy.columns.titles]
    weights = _weights(model)
    verdict = [
        Headline(f"This is a {classifier.method} classifier of {len(model.taxonomy):,} taxa."),
        Headline(f"Its lineages have {counted(len(ranks), 'rank')}: {', '.join(ranks)}."),
        weights,
    ]
    sections = [_settings(model), *reference_sections(model.taxonomy, summary), weights.section]
    if "origin" in summary:
        verdict.append(Headline(f"It was trained by {summary['origin']}."))
    # A model of another tool has no record of its sequences.
    if "shared" in summary:
        ties = tie_summary(ReferenceTies(classifier).summary(), model.taxonomy, summary)
        verdict.append(ties)
        sections.append(ties.section)
    if "history" in summary:
        sections.append(_training(pd.DataFrame(summary["history"]), summary["device"]))
    title = f"The {classifier.method} classifier of {reference_name(model.taxonomy, summary)}"
    return render(title, verdict, list(filter(None, sections)))


def _settings(model: Model) -> Section:
    values = {name: "none" if value is None else str(value) for name, value in model.settings.items()}
    return Section("Settings", table=pd.DataFrame(values.items(), columns=["Parameter", "Value"]))


def _weights(model: Model) -> Headline:
    title = "Class weights"
    if model.weights is None:
        text = "It has no habitat and no class weights. You can give either to classify, without refitting."
        return Headline(text, Section(title, [text]))
    text = ["The greatest weights come first."]
    if coverage := model.summary.get("weight_coverage"):
        text.insert(
            0,
            f"{coverage['n_taxa']:,} of {len(model.taxonomy):,} taxa have a weight of their own, and "
            f"{coverage['matched']:.2%} of the table's weight matched the reference.",
        )
    table = pd.DataFrame({"Taxon": model.taxonomy.taxa, "Weight": model.weights})
    heaviest_first = table.sort_values("Weight", ascending=False, kind="stable")
    section = Section(title, text, table=heaviest_first, formats={"Weight": number_format("{:.4g}")})
    return Headline("It was fitted with class weights.", section)


def _training(history: pd.DataFrame, device: str) -> Section:
    from q2_taxoclass.reports.plots import training_curves  # matplotlib takes long to import.

    text = (
        f"{counted(len(history), 'epoch')} took {history['seconds'].sum():,.0f} s on {device}. An epoch is one pass "
        "over the training sequences. The loss measures the network's errors, so it should fall."
    )
    return Section("Training", [text], training_curves(history), downloads={"history": history})
