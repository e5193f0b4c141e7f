"""The paragraph that a researcher can put into a paper's methods."""

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.reports.page import Section
from q2_taxoclass.runtime.wording import counted

CITED = {
    "Bokulich et al. 2018": "Optimizing taxonomic classification of marker-gene amplicon sequences with QIIME 2's "
    "q2-feature-classifier plugin. Microbiome 6:90.",
    "Kaehler et al. 2019": "Species abundance information improves sequence taxonomy classification accuracy. Nature "
    "Communications 10:4643.",
    "Myers 1999": "A fast bit-vector algorithm for approximate string matching based on dynamic programming. Journal "
    "of the ACM 46:395.",
    "Ziemski et al. 2021": "Beating naive Bayes at taxonomic classification of 16S rRNA gene sequences. Frontiers in "
    "Microbiology 12:644487.",
}
SOURCES = {
    "neighbors": "which aligns reads by the algorithm of Myers 1999",
    "naive-bayes": "Bokulich et al. 2018",
    "consensus": "Bokulich et al. 2018",
}


def methods(classifier: Classifier | None) -> Section:
    if classifier is None:
        return Section("Methods", ["Give the classifier too, and this section will describe it and its reference."])
    model, summary = classifier.model, classifier.model.summary
    settings = ", ".join(f"{name} {value}" for name, value in model.settings.items() if value is not None)
    source = SOURCES.get(classifier.method, "Ziemski et al. 2021")
    text = f"Features were classified with q2-taxoclass's {classifier.method} classifier ({source}). "
    text += f"It was trained by {summary['origin']}" if "origin" in summary else "It was fitted"
    if "release" in summary:
        text += f" with release {summary['release']} on {summary['date']}"
    text += f" to {counted(summary['n_sequences'], 'reference sequence')} of {len(model.taxonomy):,} taxa"
    facts = [*summary.get("files", []), *([f"checksum {summary['checksum'][:16]}"] if "checksum" in summary else [])]
    text += f" ({', '.join(facts)})" * bool(facts) + f", with the settings {settings}" * bool(settings) + "."
    text += " It had class weights (Kaehler et al. 2019)." * (model.weights is not None)
    advice = "Add the name and release of your reference, and any confidence, weights or checklist that you used."
    return Section("Methods", [text, advice], terms={key: title for key, title in CITED.items() if key in text})
