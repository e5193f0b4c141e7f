"""The comparison of Ziemski et al. on Greengenes V4, with our classifiers and three peers. It resumes if stopped."""

from pathlib import Path

import harness
import pandas as pd
from matplotlib.figure import Figure
from protocol import HABITATS, Protocol, at_species

from q2_taxoclass.evaluation import statistics
from q2_taxoclass.evaluation.candidates import DEFAULTS as QUICK
from q2_taxoclass.evaluation.study import Study
from q2_taxoclass.reports.charts import COLOURS

FOLDS = [2, 3, 4, 5]
# These run on the first of FOLDS alone.
SLOW = {name: {"method": name} for name in ["random-forest", "kraken2", "sintax", "mothur", "cnn"]}
TRAINED = {f"{name}-in-training": {"method": name, "weighting": "training"} for name in ("random-forest", "cnn")}
BASELINE = "naive-bayes, weighted"
PLOTTED = ["naive-bayes, uniform", BASELINE, "neighbors, uniform", "neighbors, weighted", "perfect-copies, weighted"]


def print_scores(studies: dict[str, Study], title: str) -> None:
    """Print F-measure (MCC). A sign marks a difference in F-measure from weighted naive Bayes at p < 0.05."""
    columns = {}
    for setting, study in studies.items():
        scores, tests = at_species(study), statistics.significance(study.scores, [BASELINE])
        tests = tests.query("metric == 'f_measure' and confidence == 0.7 and hommel_p < 0.05")
        signs = {
            test.candidate if test.against == BASELINE else test.against: "-+"[
                (test.difference > 0) == (test.against == BASELINE)
            ]
            for test in tests.itertuples()
        }
        columns[setting] = {
            name: f"{row.f_measure:.3f}{signs.get(name, '')} ({row.mcc:.3f})" for name, row in scores.iterrows()
        }
    table = pd.DataFrame(columns).fillna("")
    for metric in "f_measure", "precision":
        means = pd.concat([at_species(study)[metric] for study in studies.values()], axis=1).mean(axis=1, skipna=False)
        table[f"Mean {metric}"] = means
    harness.header(title, *table)
    for name, cells in table.iterrows():
        harness.row(name, *cells)


def print_calibration(studies: dict[str, Study]) -> None:
    errors = pd.DataFrame({name: statistics.calibration_error(one.calibration) for name, one in studies.items()})
    harness.header("Calibration error", "Rank", *studies)
    for (name, rank), cells in errors.iterrows():
        if rank >= 6 and not name.startswith("perfect"):
            harness.row(name, rank, *cells)


def draw(studies: dict[str, Study], path: Path) -> None:
    figure = Figure((9, 2.4), layout="constrained")
    for axes, (setting, study) in zip(figure.subplots(1, 4, sharex=True, sharey=True), studies.items(), strict=True):
        scores = at_species(study).loc[PLOTTED]
        for (name, row), colour in zip(scores.iterrows(), [*COLOURS[1:2] * 2, *COLOURS[:1] * 2, "grey"], strict=True):
            axes.errorbar(row["f_measure"], name, xerr=row["f_measure_se"], fmt="o", color=colour)
        axes.set(title=setting, ylim=(len(PLOTTED) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    figure.supxlabel("Species F-measure at confidence 0.7 (mean and standard error of four folds)", fontsize=10)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--only", nargs="*", default=[*QUICK, *SLOW, *TRAINED], help="what to score before printing")
    arguments.add_argument("--figure", type=Path, help="a PNG file to draw")
    options = arguments.parse_args()
    protocols = {"150 nt": Protocol(options, 150), "V4": Protocol(options, None)}
    for name in options.only:
        for protocol in protocols.values():
            if protocol.length or name not in TRAINED:
                for number in FOLDS if name in QUICK else FOLDS[:1]:
                    protocol.run(name, number, **(QUICK | SLOW | TRAINED)[name])

    def results(folds: list[int]) -> dict[str, Study]:
        return {
            f"{habitat}, {length}": protocol.results(habitat, folds, "[!_]*")
            for habitat in HABITATS
            for length, protocol in protocols.items()
        }

    main_results, with_slow = results(FOLDS), results(FOLDS[:1])
    print_scores(main_results, "Folds 2 to 5")
    print_calibration(main_results)
    print_scores(with_slow, "Fold 2")
    print("\n", with_slow["gut, 150 nt"].jobs.drop_duplicates("method").to_string(index=False))
    if options.figure:
        draw(main_results, options.figure)


if __name__ == "__main__":
    main()
