"""The consensus classifier beside classify-consensus-vsearch, on real ASVs against RefSeq V4."""

import itertools

import harness
import pandas as pd
import references

from q2_taxoclass.core.taxonomy import split_ranks

N_EXHAUSTIVE = 300  # ASVs


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    work, (sequences, labels) = options.work / "consensus", references.load(options.data, "refseq-v4")
    asvs = harness.load(options.data / "samples/asvs-150nt.fasta.gz")
    harness.as_artifact(harness.write_fasta(work / "reference.fasta", sequences))
    harness.as_artifact(harness.write_taxonomy(work / "taxonomy.tsv", {key: labels[key] for key in sequences}))
    harness.as_artifact(harness.write_fasta(work / "all.fasta", asvs))
    some = dict(itertools.islice(asvs.items(), 0, None, len(asvs) // N_EXHAUSTIVE))
    harness.as_artifact(harness.write_fasta(work / "some.fasta", some))

    def shell(command: str) -> harness.Cost:
        return harness.run(*command.split(), cwd=work)

    inputs = "--i-reference-reads reference.qza --i-reference-taxonomy taxonomy.qza"
    stock = f"qiime feature-classifier classify-consensus-vsearch {inputs} --p-threads 2 --o-search-results hits"
    harness.header(f"{len(asvs):,} ASVs", "Cost")
    harness.row("classify-consensus-vsearch", shell(f"{stock} --i-query all.qza --o-classification theirs"))
    harness.row(
        "fit-classifier-consensus", shell(f"qiime taxoclass fit-classifier-consensus {inputs} --o-classifier m")
    )
    ours = "qiime taxoclass classify --i-classifier m.qza --i-reads all.qza --p-confidence 0.51 --p-n-jobs 2"
    harness.row("classify", shell(f"{ours} --o-classification ours"))
    harness.row("taxoclass classify", shell("taxoclass classify m.qza all.fasta --confidence 0.51 -o ours.tsv"))

    shell(f"{stock} --i-query some.qza --p-maxaccepts all --p-maxhits 10 --o-classification exhaustive")
    genera = pd.DataFrame(
        {name: harness.read_taxonomy(work / f"{name}.qza") for name in ("exhaustive", "theirs", "ours")}
    )
    genera = genera.dropna().map(lambda label: split_ranks(label)[5:6])
    harness.header(f"Same genus, or none, as an exhaustive search of {len(genera)}", "Share", "Another genus")
    for name in "theirs", "ours":
        same, both = genera[name] == genera["exhaustive"], genera[[name, "exhaustive"]].map(bool).all(axis=1)
        harness.row(name, same.mean(), (both & ~same).mean())


if __name__ == "__main__":
    main()
