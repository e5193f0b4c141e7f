"""The page that describes a fitted classifier."""

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.reports.names import rank_name
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.reports.reference import reference_sections
from q2_taxoclass.runtime.wording import counted


def classifier_page(classifier: Classifier) -> str:
    model, summary = classifier.model, classifier.model.summary
    titles = model.taxonomy.columns.titles
    verdict = [
        f"This is a {classifier.method} classifier of {len(model.taxonomy):,} taxa, "
        f"{'without' if model.weights is None else 'with'} class weights.",
        f"Its lineages have {counted(len(titles), 'rank')}: {', '.join(map(rank_name, titles))}.",
    ]
    if "origin" in summary:
        verdict.append(f"It was trained by {summary['origin']}.")
    settings = {name: "none" if value is None else str(value) for name, value in model.settings.items()}
    sections = [
        Section("Settings", table=pd.DataFrame(settings.items(), columns=["Parameter", "Value"])),
        *reference_sections(model.taxonomy, summary),
        _weights(model),
    ]
    if "history" in summary:
        sections.append(_training(pd.DataFrame(summary["history"]), summary["device"]))
    return render("Classifier summary", verdict, sections)


def _weights(model: Model) -> Section:
    if model.weights is None:
        return Section("Class weights", ["There are none. You can give some to classify, without refitting."])
    text = ["The greatest weights come first."]
    if coverage := model.summary.get("weight_coverage"):
        text.insert(
            0,
            f"{coverage['n_taxa']:,} of {len(model.taxonomy):,} taxa have a weight of their own, and "
            f"{coverage['matched']:.2%} of the table's weight matched the reference.",
        )
    weights = pd.DataFrame({"Taxon": model.taxonomy.taxa, "Weight": list(map("{:.4g}".format, model.weights))})
    return Section("Class weights", text, table=weights.iloc[np.argsort(-model.weights, kind="stable")])


def _training(history: pd.DataFrame, device: str) -> Section:
    from q2_taxoclass.reports.plots import training_curves  # matplotlib takes long to import.

    text = (
        f"{counted(len(history), 'epoch')} took {history['seconds'].sum():,.0f} s on {device}. An epoch is one pass "
        "over the training sequences. The loss measures the network's errors, so it should fall."
    )
    return Section("Training", [text], training_curves(history), downloads={"history": history})
