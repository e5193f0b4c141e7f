"""The parts that the reports of cross-validation and of mock communities share: scores, and what they mean."""

import pandas as pd

from q2_taxoclass.evaluation.study import Study
from q2_taxoclass.reports.page import Section
from q2_taxoclass.reports.tables import LINEAGE, OTHER_LINEAGE, SHARE

# Each column of the scores has a heading, and a definition that is printed under the table.
METRICS = {
    "f_measure": (
        "F-measure",
        "The harmonic mean of precision and recall, from 0 (worst) to 1 (best). As in Ziemski et al. (2021), a "
        "placeholder such as s__ counts as a name.",
    ),
    "name_f_measure": (
        "F of real names",
        "The F-measure of the reads whose true lineage has a real name at this rank. A call that is a placeholder, "
        "such as s__ or 'uncultured', is neither right nor wrong. It is blank if no read has a real name.",
    ),
    "wrong_names": ("Wrong names", "The share of the real names given to those reads that are wrong."),
    "mcc": ("MCC", "Matthews' correlation of the expected labels and the calls: 1 is perfect, and 0 is chance."),
    "precision": ("Precision", "The share of the calls that are right, leaving out those that are too shallow."),
    "recall": ("Recall", "The share of all reads that get exactly their expected label."),
    "overclassified": ("Too deep", "The share of the reads whose call goes on below the end of the expected label."),
    "underclassified": ("Too shallow", "The share of the reads whose call is Unassigned, or is right but stops early."),
    "tar": ("TAR", "Taxon accuracy rate: the share of the observed taxa that were expected."),
    "tdr": ("TDR", "Taxon detection rate: the share of the expected taxa that were observed."),
    "bray_curtis": (
        "Bray-Curtis",
        "The distance between the expected and the observed composition, from 0 (the same) to 1 (nothing shared).",
    ),
}
HEADINGS = {metric: heading for metric, (heading, _) in METRICS.items()}
DEFINITIONS = dict(METRICS.values())


def metric_table(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the columns `keys` and then every metric, under their headings."""
    shown = table[[*keys, *HEADINGS]].copy()
    for metric in "f_measure", "name_f_measure":
        standard_errors = table.get(f"{metric}_se")
        if standard_errors is not None and standard_errors.notna().all():
            shown[metric] = list(map(with_error, table[metric], standard_errors))
    return shown.rename(columns=lambda name: HEADINGS.get(name, name.capitalize()))


def with_error(score: float, standard_error: float) -> str:
    return f"{score:.3f}\u00a0±\u00a0{standard_error:.3f}"


def costly_taxa(study: Study, chosen: pd.Series, is_one_of_several: bool = True) -> Section:
    """List the taxa that lose the most reads, for the candidate and confidence of one row of the summary."""
    title = f"Commonest errors of {chosen['candidate']}" if is_one_of_several else "Commonest errors"
    errors = _rows_of(study.errors, chosen)
    pairs = errors.groupby(["expected", "observed"], as_index=False)["reads"].sum()
    pairs = pairs.sort_values("reads", ascending=False, kind="stable")
    if pairs.empty:
        return Section(title, ["No call is wrong."], downloads={"errors": pairs})

    n_reads = _rows_of(study.scores, chosen).query("rank == 1")["reads"].sum()
    taxa = pairs.groupby("expected").agg(reads=("reads", "sum"), observed=("observed", "first"))
    taxa = taxa.sort_values("reads", ascending=False, kind="stable").reset_index()
    table = {
        "Expected": taxa["expected"],
        "Share of all reads": taxa["reads"] / n_reads,
        "Most often called": taxa["observed"],
    }
    return Section(
        title,
        ["These expected taxa lose the most reads to wrong or shallow calls."],
        table=pd.DataFrame(table),
        formats={"Expected": LINEAGE, "Share of all reads": SHARE, "Most often called": OTHER_LINEAGE},
        downloads={"errors": pairs},
    )


def _rows_of(table: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    has_confidence = table["confidence"].isna() | (table["confidence"] == chosen["confidence"])
    return table[has_confidence & (table["candidate"] == chosen["candidate"])]
