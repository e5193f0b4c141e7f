"""check-reference: planted errors found, the other records flagged, what cleaning gains, and time."""

import argparse
import logging
from collections import Counter, defaultdict
from itertools import count

import harness
import numpy as np
import pandas as pd
import references
from harness import Fasta

from q2_taxoclass import NeighborsClassifier, check_reference, classify, read_reference
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import split_ranks

NAMES = ["refseq-16s", "its2-cbs", "coi-diptera", "fish-12s"]
MIN_GENUS = 4  # records


def genus_of(label: str) -> tuple[str, ...]:
    """Return a lineage down to its genus, if that and its family have real names."""
    names = split_ranks(label)
    depth = next((i + 1 for i, name in enumerate(names) if name.startswith("g__")), 0)
    return names[:depth] if depth > 1 and all(map(is_real_name, names[depth - 2 : depth])) else ()


def swapped(sequences: Fasta, labels: dict[str, str], seed: int) -> tuple[dict[str, str], dict[str, bool]]:
    """Give one record in a hundred another's label. Return the labels, and whether each swap is within a family."""
    rng, genera = np.random.default_rng(seed), {key: genus_of(labels[key]) for key in sequences}
    sizes, families = Counter(genera.values()), defaultdict(list)
    keys = [key for key, genus in genera.items() if genus and sizes[genus] >= MIN_GENUS]
    for key in keys:
        families[genera[key][:-1]].append(key)
    changed, is_sister = {key: labels[key] for key in sequences}, dict[str, bool]()
    for key in rng.permutation(keys).tolist():
        family, within = genera[key][:-1], len(is_sister) % 2 == 1
        drawn = families[family] if within else [keys[i] for i in rng.choice(len(keys), 30)]
        donors = [one for one in drawn if genera[one] != genera[key] and (genera[one][:-1] == family) == within]
        if donors:
            changed[key], is_sister[key] = labels[donors[rng.integers(len(donors))]], within
        if len(is_sister) == len(sequences) // 100:
            break
    return changed, is_sister


def with_problem(problems: pd.DataFrame, problem: str) -> set[str]:
    return set(problems.index[problems["Problem"] == problem])


def swaps(options: argparse.Namespace) -> None:
    harness.header("Reference", "Between families", "Between sister genera", "Other records", "Of those, sure")
    for name in options.references:
        sequences, labels = references.as_published(options.data, name)
        found, others, sure = defaultdict(list), [], []
        for seed in options.seeds:
            changed, is_sister = swapped(sequences, labels, seed)
            check = check_reference(sequences, changed, n_jobs=2)
            flagged = with_problem(check.problems, "mislabelled")
            for key, within in is_sister.items():
                found[within].append(key in flagged)
            others.append(len(flagged - set(is_sister)) / len(sequences))
            sure.append(len(set(check.cut_back.index) - set(is_sister)) / len(sequences))
        harness.row(name, *(f"{np.mean(one):.1%}" for one in (found[False], found[True], others, sure)))


def sativa(options: argparse.Namespace) -> None:
    folder = options.data / "mislabels-its"
    expected, rivals = (pd.read_csv(folder / name, sep="\t") for name in ("expected.tsv", "rival-flags.tsv"))
    harness.header("Tool", f"Planted labels found, of {len(expected)}", "Other flags")
    for tool, flags in rivals.groupby("Tool"):
        harness.row(tool, flags["Injected"].sum(), (~flags["Injected"]).sum())
    n_found = n_flags = 0
    for name, planted in expected.groupby("Set")["Feature ID"]:
        problems = check_reference(*read_reference(*sorted((folder / name).iterdir()))).problems
        n_found, n_flags = n_found + len(with_problem(problems, "mislabelled") & set(planted)), n_flags + len(problems)
    harness.row("ours", n_found, n_flags - n_found)


def sequences(options: argparse.Namespace) -> None:
    """One record in 400 gets its second half from another family, and as many get another marker's sequence."""
    harness.header("Reference", "Chimeras found", "Others called chimeric", "Off target found", "Others called so")
    for name, foreign in zip(NAMES, NAMES[2:] + NAMES[:2], strict=True):
        (records, labels), rng = references.as_published(options.data, name), np.random.default_rng(options.seeds[0])
        keys, others = (
            rng.permutation(list(records)),
            rng.permutation([*references.as_published(options.data, foreign)[0].values()]),
        )
        n, changed, cells = len(keys) // 400, dict(records), []
        for key, bases in zip(keys[n : 2 * n], others, strict=False):
            changed[key] = bases
        for key in keys[:n]:
            own = records[key]
            other = next(
                records[one]
                for one in (keys[rng.integers(len(keys))] for _ in count())
                if genus_of(labels[one])[:-1] != genus_of(labels[key])[:-1]
                and abs(len(records[one]) / len(own) - 1) < 0.3
            )
            changed[key] = own[: len(own) // 2] + other[len(other) // 2 :]
        problems = check_reference(changed, labels, n_jobs=2).problems
        for problem, planted in ("chimeric", set(keys[:n])), ("off target", set(keys[n : 2 * n])):
            flagged = with_problem(problems, problem)
            cells += [f"{len(flagged & planted)} of {n}", len(flagged - planted)]
        harness.row(name, *cells)


def small(options: argparse.Namespace) -> None:
    """References of 300 records, to which some bacterial 16S genes are added under the labels of others."""
    harness.header("Reference", "Added to each", "Found", "Others called off target")
    genes = list(references.as_published(options.data, "refseq-16s")[0].values())
    for name in "fish-12s", "coi-diptera", "its2-cbs":
        records, labels = references.as_published(options.data, name)
        for n_added in 1, 4, 15:
            n_found = n_others = 0
            for seed in options.seeds:
                rng = np.random.default_rng([seed, n_added])
                keys = rng.choice(list(records), 300, replace=False).tolist()
                added = {f"added{i}": genes[i] for i in rng.choice(len(genes), n_added, replace=False)}
                own_labels = {key: labels[key] for key in keys} | {key: labels[rng.choice(keys)] for key in added}
                problems = check_reference({key: records[key] for key in keys} | added, own_labels, n_jobs=1).problems
                flagged = with_problem(problems, "off target")
                n_found += len(flagged & set(added))
                n_others += len(flagged - set(added))
            n_runs = len(options.seeds)
            harness.row(name, n_added, f"{n_found} of {n_added * n_runs}", f"{n_others / (300 * n_runs):.1%}")


def cleaning(options: argparse.Namespace) -> None:
    """Held-out records are classified, and judged by their published labels."""
    harness.header("Reference", "Labels", "Taxonomy", "Genera right", "wrong", "Species right", "wrong")
    for name in options.references:
        kept, labels, reads = references.split(options.data, name, references.REPORTING)
        for title, given in ("as published", labels), ("1% swapped", swapped(kept, labels, options.seeds[0])[0]):
            for kind, used in ("given", given), ("cleaned", check_reference(kept, given, n_jobs=2).cleaned_taxonomy):
                calls, cells = classify(reads, NeighborsClassifier(n_jobs=2).fit(kept, used), n_jobs=2)["Taxon"], []
                for prefix in "g__", "s__":
                    names = [
                        [
                            next((one for one in split_ranks(label) if one[:3] == prefix and is_real_name(one)), "")
                            for label in pair
                        ]
                        for pair in zip(calls, map(labels.get, reads), strict=True)
                    ]
                    verdicts = [called == true for called, true in names if called and true]
                    cells += [sum(verdicts), len(verdicts) - sum(verdicts)]
                harness.row(name, title, kind, *cells)


def speed(options: argparse.Namespace) -> None:
    """The larger references are RefSeq's genes, each copied with one base in a hundred changed."""
    harness.header("Reference", "Interface", "Cost")
    outputs = "-o", options.work / "problems", "--report", options.work / "page"
    for name in "mislabels-its/n5402", "refseq-16s":
        files = sorted((options.data / name).iterdir())
        harness.row(name, "taxoclass", harness.run("taxoclass", "check-reference", *files, *outputs))
    genes, labels = references.as_published(options.data, "refseq-16s")
    fasta, table = options.work / "genes.fasta", options.work / "labels.tsv"
    reads, taxonomy = map(
        harness.as_artifact, (harness.write_fasta(fasta, genes), harness.write_taxonomy(table, labels))
    )
    command = (
        f"qiime taxoclass check-reference --i-reference-reads {reads} --i-reference-taxonomy {taxonomy} --p-n-jobs 2"
    )
    command += " --o-problems problems --o-cleaned-taxonomy cleaned --o-report report"
    harness.row("refseq-16s", "qiime", harness.run(*command.split(), cwd=options.work))
    for size in options.sizes:
        rng, keys, named = np.random.default_rng(0), list(genes), {}
        with fasta.open("wb") as file:
            for i in range(size):
                bases = np.frombuffer(genes[keys[i % len(keys)]].encode(), np.uint8).copy()
                places = rng.integers(len(bases), size=len(bases) // 75)
                bases[places] = rng.choice(np.frombuffer(b"ACGT", np.uint8), len(places))
                file.write(b">r%d\n%b\n" % (i, bases.tobytes()))
                named[f"r{i}"] = labels[keys[i % len(keys)]]
        cost = harness.run("taxoclass", "check-reference", fasta, harness.write_taxonomy(table, named), *outputs)
        harness.row(f"{size:,} genes", "taxoclass", cost)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {step.__name__: step for step in (swaps, sativa, sequences, small, cleaning, speed)}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--references", nargs="+", choices=references.NAMES, default=NAMES)
    arguments.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="the weights were fitted on seed 0")
    arguments.add_argument("--sizes", nargs="*", type=int, default=[51_000, 510_000])
    harness.run_parts(arguments.parse_args(), parts)
