"""How the sections on a study's calls list and count features. A count says if it is of features or reads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.pipeline.table import ID_COLUMN
from q2_taxoclass.reports.tables import COUNT, SHARE, percent
from q2_taxoclass.runtime.wording import counted

FEATURE_SHARE = "Share of the features"
READ_SHARE = "Share of the reads"
FEATURE_FORMATS = {"Reads": COUNT, FEATURE_SHARE: SHARE, READ_SHARE: SHARE}


def unit(calls: StudyCalls) -> str:
    return "reads" if calls.samples else "features"


def features_and_reads(calls: StudyCalls, is_counted: np.ndarray) -> str:
    features = counted(np.count_nonzero(is_counted), "feature")
    share = percent(calls.share_of(is_counted))
    return f"{features}, with {share} of the reads" if calls.samples else f"{features} ({share})"


def feature_table(calls: StudyCalls, rows: pd.DataFrame, first_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return some rows of the calls, the commonest first, without the columns that the study leaves empty."""
    columns = [*first_columns, "Reads"] if calls.samples else list(first_columns)
    columns += ["Taxon", "Confidence", "Identity"]
    columns += [title for title in ("Reason", "Candidates") if (rows[title] != "").any()]
    commonest_first = rows.sort_values("Reads", ascending=False, kind="stable")
    return commonest_first.filter(columns).rename_axis(ID_COLUMN).reset_index()


def totals(calls: StudyCalls, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the features and the reads of each group of rows, the group with most reads first."""
    groups = rows.groupby(keys)["Reads"].agg(["size", "sum"]).sort_values("sum", ascending=False, kind="stable")
    table = pd.DataFrame({"Features": groups["size"], FEATURE_SHARE: groups["size"] / len(rows)})
    if calls.samples:
        table[READ_SHARE] = groups["sum"] / rows["Reads"].sum()
    return table.reset_index()
