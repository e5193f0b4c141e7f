"""The page that describes a fitted classifier."""

import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.curation.ties import ReferenceTies
from q2_taxoclass.reports.names import rank_name
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.reference import reference_name, reference_sections, tie_summary
from q2_taxoclass.reports.tables import number_format, percent
from q2_taxoclass.runtime.wording import counted


def classifier_page(classifier: Classifier, n_jobs: int | str = 1) -> str:
    model = classifier.model
    summary = model.summary
    ranks = [rank_name(title) for title in model.taxonomy.columns.titles]
    prior = _prior(model)
    verdict = [
        Headline(f"This is a {classifier.method} classifier of {len(model.taxonomy):,} taxa."),
        Headline(f"Its lineages have {counted(len(ranks), 'rank')}: {', '.join(ranks)}."),
        prior,
    ]
    sections = [_settings(model), *reference_sections(model.taxonomy, summary), prior.section]
    if "origin" in summary:
        verdict.append(Headline(f"It was trained by {summary['origin']}."))
    # A model of another tool has no record of its sequences.
    if "shared" in summary:
        ties = tie_summary(ReferenceTies(classifier, n_jobs).summary(), summary)
        verdict.append(ties)
        sections.append(ties.section)
    if "history" in summary:
        sections.append(_training(pd.DataFrame(summary["history"]), summary["device"]))
    title = f"The {classifier.method} classifier of {reference_name(model.taxonomy, summary)}"
    return render(title, verdict, list(filter(None, sections)))


def _settings(model: Model) -> Section:
    values = {name: "none" if value is None else str(value) for name, value in model.settings.items()}
    return Section("Settings", table=pd.DataFrame(values.items(), columns=["Parameter", "Value"]))


def _prior(model: Model) -> Headline:
    title = "Habitat or class weights"
    if model.prior is None:
        conclusion = "It has no habitat and no class weights. You can give either to classify, without refitting."
        return Headline(conclusion, Section(title, [conclusion]))

    habitat = model.settings.get("habitat")
    conclusion = f"It was fitted with the habitat {habitat}." if habitat else "It was fitted with class weights."
    if coverage := model.summary.get("weight_coverage"):
        conclusion += (
            f" {percent(coverage['matched'])} of the weight is on organisms that the reference has, and "
            f"{coverage['n_taxa']:,} of its {len(model.taxonomy):,} taxa have a weight of their own."
        )
    text = [
        conclusion,
        *model.summary.get("weight_matches", []),
        "The table has the taxa with a weight of their own, the heaviest first. Any other taxon gets a small one.",
    ]
    table = pd.DataFrame({"Taxon": model.taxonomy.taxa, "Weight": model.prior.listed})
    heaviest_first = table[table["Weight"] > 0].sort_values("Weight", ascending=False, kind="stable")
    section = Section(title, text, table=heaviest_first, formats={"Weight": number_format("{:.4g}")})
    return Headline(conclusion, section)


def _training(history: pd.DataFrame, device: str) -> Section:
    from q2_taxoclass.reports.plots import training_curves  # matplotlib takes long to import.

    text = (
        f"{counted(len(history), 'epoch')} took {history['seconds'].sum():,.0f} s on {device}. An epoch is one pass "
        "over the training sequences. The loss measures the network's errors, so it should fall."
    )
    return Section("Training", [text], training_curves(history), downloads={"history": history})
