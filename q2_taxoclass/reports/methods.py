"""The paragraph that a researcher can put into a paper's methods. It says only what is known of the calls."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.data.catalogue import CATALOGUE
from q2_taxoclass.reports.names import in_words
from q2_taxoclass.reports.page import Section
from q2_taxoclass.runtime.wording import counted

CITED = {
    "Bokulich et al. 2018": "Optimizing taxonomic classification of marker-gene amplicon sequences with QIIME 2's "
    "q2-feature-classifier plugin. Microbiome 6:90.",
    "Carlino et al. 2024": "Unexplored microbial diversity from 2,500 food metagenomes and links with the human "
    "microbiome. Cell 187:5775.",
    "Kaehler et al. 2019": "Species abundance information improves sequence taxonomy classification accuracy. Nature "
    "Communications 10:4643.",
    "Myers 1999": "A fast bit-vector algorithm for approximate string matching based on dynamic programming. Journal "
    "of the ACM 46:395.",
    "Pasolli et al. 2017": "Accessible, curated metagenomic data through ExperimentHub. Nature Methods 14:1023.",
    "Ziemski et al. 2021": "Beating naive Bayes at taxonomic classification of 16S rRNA gene sequences. Frontiers in "
    "Microbiology 12:644487.",
} | {entry.citation.short: entry.citation.rest for entry in CATALOGUE.values()}
SOURCES = {
    "neighbors": "which aligns reads by the algorithm of Myers 1999",
    "naive-bayes": "Bokulich et al. 2018",
    "consensus": "Bokulich et al. 2018",
}
HABITAT_SOURCES = {
    **dict.fromkeys(["human-gut", "child-gut", "human-mouth", "human-vagina"], "Pasolli et al. 2017"),
    "human-skin": "Pasolli et al. 2017 and a Malaysian study",
    "mouse-gut": "the DRiDO study",
    "fermented-food": "Carlino et al. 2024",
}
CHECKSUM_DIGITS = 16


class Fit(NamedTuple):
    """What the paragraph needs to know of a classifier, as plain data."""

    method: str
    settings: Mapping[str, Any]
    summary: Mapping[str, Any]
    n_taxa: int
    has_weights: bool

    @classmethod
    def of(cls, classifier: Classifier) -> "Fit":
        model = classifier.model
        return cls(classifier.method, model.settings, model.summary, len(model.taxonomy), model.weights is not None)


def methods(fit: Fit, used: Mapping[str, Any], subject: str = "Features", more: Sequence[str] = ()) -> Section:
    """Describe a classifier and how it was run, and go on with the sentences of `more`.

    `used` has those of the run's settings that are known: confidence (or else the lowest_confidence of any call),
    confidence_rule, ties, habitat (a name, or True if one is known to have been given), and whether there were a
    class_weight and a checklist.
    """
    source = SOURCES.get(fit.method, "Ziemski et al. 2021")
    sentences = [
        f"{subject} were classified with q2-taxoclass's {fit.method} classifier ({source}).",
        _fitting(fit),
        *_prior(fit, used),
        *_decision(used),
        *more,
    ]
    paragraph = " ".join(sentences)
    text = [paragraph]
    if unknown := _unknown(fit, used):
        text.append(f"This page cannot know {in_words(unknown)}. Add what applies to the paragraph.")
    cited = {key: title for key, title in sorted(CITED.items()) if key in paragraph}
    return Section("Methods", text, terms=cited)


def _fitting(fit: Fit) -> str:
    summary = fit.summary
    text = f"It was trained by {summary['origin']}" if "origin" in summary else "It was fitted"
    if "release" in summary:
        text += f" with release {summary['release']} on {summary['date']}"
    text += f" to {counted(summary['n_sequences'], 'reference sequence')} of {fit.n_taxa:,} taxa"
    sources = list(summary.get("files", []))
    if entry := CATALOGUE.get(summary.get("reference", "")):
        text += f" from {entry.title}"
        sources = [entry.citation.short]
    if "checksum" in summary:
        sources.append(f"checksum {summary['checksum'][:CHECKSUM_DIGITS]}")
    if sources:
        text += f" ({', '.join(sources)})"
    settings = [f"{name} {value}" for name, value in fit.settings.items() if value is not None and name != "habitat"]
    if settings:
        text += f", with the settings {in_words(settings)}"
    return f"{text}."


def _prior(fit: Fit, used: Mapping[str, Any]) -> list[str]:
    """A habitat or weights that were given for the run replace those of the fit."""
    sentences = []
    own_prior = _habitat(fit.settings["habitat"]) if fit.settings.get("habitat") else "a table of class weights"
    if used.get("habitat"):
        sentences.append(f"Taxa were weighted by {_habitat(used['habitat'])}, after Kaehler et al. 2019.")
    elif used.get("class_weight"):
        sentences.append("Taxa were weighted by a table of class weights, after Kaehler et al. 2019.")
    elif fit.has_weights:
        sentences.append(f"In the fit, taxa were weighted by {own_prior}, after Kaehler et al. 2019.")
    if used.get("checklist"):
        sentences.append("Ties were settled by a checklist of the taxa that are expected at the site.")
    return sentences


def _habitat(name: str | bool) -> str:
    if name not in HABITAT_SOURCES:
        return "how common they are in a habitat"
    return f"how common they are in the habitat {name} (metagenomes of {HABITAT_SOURCES[str(name)]})"


def _decision(used: Mapping[str, Any]) -> list[str]:
    sentences = []
    confidence = used.get("confidence")
    if confidence in (0, "disable"):
        sentences.append("The most probable lineage was reported whole, whatever its confidence.")
    elif confidence is not None:
        rule = ", by the bottom-up rule" if used.get("confidence_rule") == "bottom-up" else ""
        sentences.append(f"A lineage was reported down to the last rank with a confidence of {confidence:g}{rule}.")
    elif "lowest_confidence" in used:
        sentences.append(f"Every reported lineage has a confidence of at least {used['lowest_confidence']:g}.")
    if used.get("ties") == "join":
        sentences.append("Taxa that the reads could not tell apart were reported together.")
    return sentences


def _unknown(fit: Fit, used: Mapping[str, Any]) -> list[str]:
    unknown = []
    if fit.summary.get("reference") not in CATALOGUE:
        unknown.append("the name and release of your reference")
    if "confidence" not in used:
        unknown.append("the confidence that you asked for")
    has_own_table = fit.has_weights and not fit.settings.get("habitat")
    if used.get("habitat") is True:
        unknown.append("the name of the habitat")
    elif used.get("class_weight") or (has_own_table and not used.get("habitat")):
        unknown.append("where the weights came from")
    elif "class_weight" not in used and "habitat" not in used:
        unknown.append("any habitat or weights that you gave to classify")
    if used.get("checklist"):
        unknown.append("where the checklist came from")
    return unknown
