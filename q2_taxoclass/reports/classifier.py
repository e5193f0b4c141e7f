"""The page that describes a fitted classifier."""

from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.reference.resolution import common_ancestor, named_apart
from q2_taxoclass.reports.charts import COLOURS
from q2_taxoclass.reports.names import rank_name
from q2_taxoclass.reports.page import Section, chart, render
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
    reference = [f"It was fitted to {counted(summary['n_sequences'], 'sequence')}."]
    if "sequence_lengths" in summary:
        reference[0] += " Their lengths run from {0:,} to {2:,} bases, with a median of {1:,}.".format(
            *summary["sequence_lengths"]
        )
    sections = [
        Section("Settings", table=pd.DataFrame(settings.items(), columns=["Parameter", "Value"])),
        Section("Reference and repairs", reference + (summary["repairs"] or ["Nothing needed repair."])),
        _ranks(model.taxonomy),
        _weights(model),
    ]
    if summary.get("lost_taxa"):
        text = "No reference sequence of these taxa holds the amplicon, so the classifier cannot name them."
        sections.append(Section("Taxa that were lost", [text], table=pd.DataFrame({"Taxon": summary["lost_taxa"]})))
    if "shared" in summary:
        sections.append(_shared(model))
    if "history" in summary:
        sections.append(_training(pd.DataFrame(summary["history"]), summary["device"]))
    return render("Classifier summary", verdict, sections)


def _ranks(taxonomy: Taxonomy) -> Section:
    (titles, columns), rows = taxonomy.columns, []
    for column, title in [*enumerate(titles), (-1, "No rank")]:
        if len(nodes := np.flatnonzero(columns == column)):
            kinds = np.bincount(taxonomy.kinds[nodes].clip(min=Kind.STRAIN), minlength=len(Kind))[Kind.STRAIN :]
            example = taxonomy.labels[nodes[taxonomy.kinds[nodes].argmin()]].rpartition(taxonomy.separator)[2]
            rows.append([title, example, *kinds.tolist()])
    table = pd.DataFrame(
        rows, columns=["Rank", "Example", "Real names", "Hybrids", "Interim names", "Hosts", "Placeholders"]
    )
    text = (
        "The ranks were worked out from prefixes, column titles and the names themselves. If they are wrong, fit again "
        "with the parameter ranks. An interim name has 'sp.', 'cf.' or a code, and a placeholder is no name at all."
    )
    return Section("Ranks and names", [text], table=table.loc[:, table.astype(bool).any()].astype(object))


def _shared(model: Model) -> Section:
    title, sizes = "Taxa that this amplicon cannot tell apart", Counter[tuple[str, ...]]()
    for size, *taxa in model.summary["shared"]:
        sizes[tuple(named_apart(taxa, model.taxonomy))] += size
    if not sizes:
        return Section(title, ["No two named taxa have an identical reference sequence."])
    rows = []
    for labels, size in sizes.most_common():
        lineages = [split_ranks(label) for label in labels]
        ancestor = common_ancestor(lineages)
        names = " | ".join("; ".join(lineage[len(ancestor) :]) for lineage in lineages)
        rows.append((names, "; ".join(ancestor), size))
    text = (
        f"{len(set(chain(*sizes))):,} named taxa have a reference sequence that is identical to another's. Unless "
        "class weights decide, a read of it is named only to their common ancestor."
    )
    return Section(title, [text], table=pd.DataFrame(rows, columns=["Taxa", "Common ancestor", "Sequences"]))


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
    with chart("Loss and accuracy by epoch", 3.2) as drawn:
        groups = [group for group in (history.filter(like="loss"), history.filter(like="accuracy")) if group.size]
        for axes, group in zip(drawn.figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True):
            for name, colour in zip(group, COLOURS, strict=False):
                axes.plot(history["epoch"], group[name], ".-", color=colour, label=name.replace("_", " "))
            axes.set_xlabel("Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend()
    text = (
        f"{counted(len(history), 'epoch')} took {history['seconds'].sum():,.0f} s on {device}. An epoch is one pass "
        "over the training sequences. The loss measures the network's errors, so it should fall."
    )
    return Section("Training", [text], drawn, downloads={"history": history})
