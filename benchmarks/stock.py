"""Naive Bayes beside q2-feature-classifier, through the Artifact API: time, memory above start-up, and agreement."""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness
import pandas as pd
from harness import Cost
from joblib.externals.loky import get_reusable_executor

from q2_taxoclass import example_data

ACTIONS = {"feature_classifier": "classify_sklearn", "taxoclass": "classify"}


def prepare(folder: Path, sequences: dict[str, str], labels: dict[str, str], reads: dict[str, str]) -> Path:
    harness.as_artifact(harness.write_fasta(folder / "reference.fasta", sequences))
    harness.as_artifact(harness.write_taxonomy(folder / "taxonomy.tsv", {key: labels[key] for key in sequences}))
    harness.as_artifact(harness.write_fasta(folder / "reads.fasta", reads))
    return folder


def measure(plugin: str, step: str, folders: list[Path]) -> Cost:
    """Run one step on each folder's data, in this process. The last is measured; those before it warm up."""
    import qiime2

    warnings.simplefilter("ignore")
    actions = qiime2.sdk.PluginManager().get_plugin(id=plugin).actions
    for folder in folders:
        cache = qiime2.Cache(str(folder / "cache"))  # It spares zipping the stock plugin's gigabytes.
        with cache:
            if step == "fit":
                inputs = [qiime2.Artifact.load(folder / name) for name in ("reference.qza", "taxonomy.qza")]
                with harness.watching(os.getpid(), above_start=True) as cost:
                    (classifier,) = actions["fit_classifier_naive_bayes"](*inputs)
                cache.save(classifier, plugin)
            else:
                inputs = [qiime2.Artifact.load(folder / "reads.qza"), cache.load(plugin)]
                with harness.watching(os.getpid(), above_start=True) as cost:
                    (classification,) = actions[ACTIONS[plugin]](*inputs, n_jobs=2)
                classification.view(pd.DataFrame).to_csv(folder / f"{plugin}.tsv", sep="\t")
    get_reusable_executor().shutdown()  # Idle workers would hold this process open for minutes.
    return cost


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["gg97-v4", "gtdb-v4", "genes"])
    arguments.add_argument("--plugins", nargs="+", default=list(ACTIONS))
    options = arguments.parse_args()
    labels = harness.read_taxonomy(example_data.TAXONOMY)
    small = harness.load(example_data.REFERENCE), labels, harness.load(example_data.READS)
    warm_up = prepare(options.work / "warm-up", *small)

    harness.header("Data", "Step", *options.plugins, "Faster by", "Less memory by")
    for name in options.sets:
        sequences, labels = harness.reference(options, name)
        if name == "gtdb-v4":  # One sequence per species leaves nothing to hold out, so the reads are Greengenes'.
            reads = harness.load(options.data / "gg97-v4/reads-20k.fasta.gz")
        else:
            sequences, reads = harness.hold_out(harness.hold_out(sequences, 2)[1] if name == "genes" else sequences, 5)
        folder = prepare(options.work / name, sequences, labels, reads)
        for step, size in ("fit", f"{len(sequences):,} sequences"), ("classify", f"{len(reads):,} reads"):
            costs = []
            for plugin in options.plugins:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    costs.append(fresh.submit(measure, plugin, step, [warm_up, folder]).result())
            ratios = costs[0].seconds / costs[-1].seconds, costs[0].megabytes / costs[-1].megabytes
            harness.row(name, f"{step} {size}", *costs, *(f"{ratio:.0f}x" for ratio in ratios))
        stock, ours = (pd.read_csv(folder / f"{plugin}.tsv", sep="\t")["Taxon"] for plugin in ACTIONS)
        harness.row(name, "identical calls", "", harness.agreement(stock, ours), "", "")


if __name__ == "__main__":
    main()
