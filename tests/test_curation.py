"""check-reference, and leaving part of a reference out."""

import functools
import re

import artifacts
import lxml.html
import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import BASE_REFERENCE, BASE_TAXONOMY, estimator, fasta, fitted, mutate, random_reads, run, simulated_genes

from q2_taxoclass import check_reference, classify, read_reference
from q2_taxoclass.curation.check import _one_for_each_owner
from q2_taxoclass.curation.distances import MAX_CLUSTER, hit_distances, measure_nearest
from q2_taxoclass.curation.findings import Finding
from q2_taxoclass.reference.leaving_out import RECORD, leave_out


@functools.cache
def clean():
    """Five strains of each of 24 species. Record 5 s + i is of species s, and a genus has three species."""
    rng, (genes, labels) = np.random.default_rng(0), simulated_genes()
    labels = [label.replace("s__S", f"s__{label.split('; ')[2][3:]} s") for label in labels]
    labels = [label.translate(str.maketrans("0123", "abcd")) for label in labels]
    return (
        {f"r{i}": mutate(genes[i // 5], 2, rng) for i in range(120)},
        {f"r{i}": labels[i // 5] for i in range(120)},
    )


def problems_of(sequences=(), labels=()):
    return check_reference(clean()[0] | dict(sequences), clean()[1] | dict(labels)).problems


def test_a_clean_reference_has_no_suspects_and_keeps_its_labels():
    check = check_reference(*map(list, (one.values() for one in clean())))
    assert check.problems.empty
    assert list(check.cleaned_taxonomy.values()) == list(clean()[1].values())
    assert "None of the 120 records is suspect" in check.report()


@pytest.mark.parametrize(("donor", "rank"), [("r119", "family"), ("r20", "genus")])
@pytest.mark.parametrize("n_wrong", [1, 4])
def test_records_that_share_a_wrong_label_do_not_vouch_for_each_other(donor, rank, n_wrong):
    labels, wrong = clean()[1], [f"r{i}" for i in range(n_wrong)]
    problems = problems_of(labels=dict.fromkeys(wrong, labels[donor]))
    assert sorted(problems.index) == wrong
    assert set(problems["Problem"] + " " + problems["Rank"]) == {f"mislabelled {rank}"}
    assert all(labels["r0"].startswith(one) and "g__" in one for one in problems["Suggested taxon"])


def test_one_wrong_copy_among_identical_sequences_is_named():
    sequences, labels = clean()
    copies = dict.fromkeys(["a", "b", "c"], sequences["r0"])
    problems = problems_of(copies, {"a": labels["r0"], "b": labels["r119"], "c": labels["r0"]})
    assert problems.index.tolist() == ["b"]
    assert problems["Evidence"]["b"].startswith("It is 0.0% from a record of Gaa saaa")


def test_the_only_sequence_of_a_genus_can_be_in_the_wrong_family():
    problems = problems_of(labels={"r0": "d__D; f__Fb; g__Lone; s__Lone sola"})
    assert problems["Rank"].to_dict() == {"r0": "family"}


def test_a_wrong_genus_that_only_the_binomial_shows_leaves_the_family():
    sequences, labels = clean()
    labels = {name: re.sub(r"g__\w+; ", "", label) for name, label in labels.items()}
    check = check_reference(sequences, labels | {"r0": labels["r20"]})
    assert check.problems["Rank"].to_dict() == {"r0": "species"}
    assert "the rest of Gab " in check.problems["Evidence"]["r0"]
    assert check.cleaned_taxonomy["r0"] == "d__D; f__Fa"


def test_a_witness_may_have_a_shorter_lineage_than_the_mislabel():
    labels = clean()[1]
    short = {f"r{i}": "d__D; f__Short" for i in range(1, 15)}
    problems = problems_of(labels=short | {"r0": labels["r119"]})
    assert problems["Suggested taxon"].to_dict() == {"r0": "d__D; f__Short"}


@pytest.mark.parametrize(("confidence", "problem"), [(0.51, "mislabelled"), (0.95, "chimeric")])
def test_a_doubtful_chimera_does_not_hide_a_sure_mislabel(confidence, problem):
    mislabel = Finding(0, "mislabelled", 1, 2, 0.99, 3, "")
    chimera = mislabel._replace(problem="chimeric", confidence=confidence)
    assert [finding.problem for finding in _one_for_each_owner([mislabel], [chimera])] == [problem]


def test_an_intermixed_genus_is_one_finding():
    sequences, labels = clean()
    mixed = {
        f"r{i}": f"d__D; f__Fa; g__Gad; s__Gad s{letter * 3}"
        for i, letter in zip(range(0, 45, 5), "efghijklm", strict=True)
    }
    check = check_reference(sequences, labels | mixed)
    assert check.problems.empty
    assert check.mixed_genera[["Genus", "Records elsewhere"]].to_numpy().tolist() == [["d__D; f__Fa; g__Gad", 9]]


def test_chimeras_other_genes_and_second_lineages_are_told_apart():
    (sequences, labels), rng = clean(), np.random.default_rng(0)
    foreign = {f"r{i}": mutate(random_reads(1, 1400, seed=3)[0], 20, rng) for i in range(3, 120, 15)}
    moved = labels["r50"].replace("f__Fa", "f__Old")
    problems = problems_of(foreign | {"r0": sequences["r0"][:700] + sequences["r119"][700:]}, {"r50": moved})
    expected = dict.fromkeys(foreign, "off target") | {"r0": "chimeric", "r50": "two lineages"}
    assert problems["Problem"].to_dict() == expected
    assert problems.loc["r50", ["Taxon", "Rank", "Suggested taxon"]].tolist() == [moved, "family", labels["r50"]]


@pytest.mark.parametrize("n_foreign", [1, 12])
def test_another_gene_is_found_in_a_small_reference_of_small_genera(n_foreign):
    rng = np.random.default_rng(0)
    marker, other_gene = random_reads(2, 300)
    n_edits = [15] * 110 + [60] * 10 + [80]  # The real records thin out with distance.
    sequences = {f"r{i}": mutate(marker, n, rng) for i, n in enumerate(n_edits)}
    foreign = {f"x{i}": mutate(other_gene, 15, rng) for i in range(n_foreign)}
    labels = {name: f"d__D; f__F; g__G{i % 50}" for i, name in enumerate(sequences | foreign)}
    problems = check_reference(sequences | foreign, labels).problems
    assert set(problems.index[problems["Problem"] == "off target"]) == set(foreign)


def test_records_of_another_part_of_the_gene_are_no_evidence():
    sequences, labels = clean()
    halves = {f"r{i}": sequences[f"r{i}"][:400] if i == 0 else sequences[f"r{i}"][-400:] for i in range(5)}
    assert problems_of(halves | {"twin": sequences["r0"]}, {"twin": labels["r5"] + "x"}).empty


def test_a_disputed_first_rank_leaves_a_label_that_fits():
    archaeon = next(label for label in BASE_TAXONOMY.values() if "Archaea" in label)
    name = next(name for name, label in BASE_TAXONOMY.items() if "g__Lactobacillus" in label)
    check = check_reference(BASE_REFERENCE, BASE_TAXONOMY | {name: archaeon})
    assert check.cleaned_taxonomy == BASE_TAXONOMY | {name: "k__unidentified"}
    classifier = estimator("neighbors").fit(BASE_REFERENCE, check.cleaned_taxonomy)
    assert "Archaea" not in classify([BASE_REFERENCE[name]], classifier)["Taxon"][0]


def test_a_checklist_shows_what_is_absent_lost_or_tied():
    sequences, labels = clean()
    first, last = "GTGCCAGCAGCCGCGGTAA", "ATTAGATACCCTGGTAGTCC"
    genes = {name: first + bases + last for name, bases in (sequences | {"r5": sequences["r0"]}).items()}
    genes |= {f"r{i}": random_reads(1, 300)[0] for i in range(115, 120)}
    names = ["Gaa saaa", "gab saba", "Gbd sbdc", "Gaa nova"]
    check = check_reference(genes, labels, names, f_primer=first, r_primer="GGACTACCAGGGTATCTAAT")
    assert check.checklist.to_numpy().tolist() == [
        ["Gaa nova", "absent", ""],
        ["Gbd sbdc", "lost in cutting", ""],
        ["Gaa saaa", "tied", "Gaa saab"],
        ["gab saba", "can be named", ""],
    ]


@pytest.mark.parametrize("header", ["{name} {label}", "{name};tax={sintax};", "{label}"])
def test_the_command_cleans_a_taxonomy_that_fits_with_the_same_file(tmp_path, header):
    sequences, labels = clean()
    labels = labels | {"r0": labels["r119"]}
    text = "".join(
        fasta(
            {
                header.format(
                    name=name, label=label.replace("; ", ";"), sintax=label.replace("; ", ",").replace("__", ":")
                ): sequences[name]
            }
        )
        for name, label in labels.items()
    )
    (tmp_path / "in").write_text(text)
    printed = run("taxoclass", "check-reference", "in", "--cleaned-taxonomy", "out", "--report", "page", cwd=tmp_path)
    assert [line.split("\t")[2:4] for line in printed.stdout.splitlines()] == [
        ["Problem", "Rank"],
        ["mislabelled", "family"],
    ]
    assert pd.read_csv(tmp_path / "out", sep="\t")["Original taxon"].notna().tolist() == [True] + [False] * 119
    classifier = estimator("neighbors").fit(*read_reference(tmp_path / "in", tmp_path / "out"))
    assert classifier.model.summary["n_sequences"] == 120
    assert min(map(len, classifier.classes_)) <= len("d__D")
    assert "1 of 120 records" in lxml.html.parse(tmp_path / "page").getroot().text_content()


def test_the_pipelines_problems_are_metadata(tmp_path):
    sequences, labels = clean()
    inputs = artifacts.sequences(sequences), artifacts.taxonomy(labels | {"r0": labels["r119"]})
    problems, cleaned, report = artifacts.ours["check_reference"](*inputs)
    assert problems.view(qiime2.Metadata).to_dataframe()["Problem"].to_dict() == {"r0": "mislabelled"}
    assert cleaned.view(pd.Series).to_dict() == labels | {"r0": "d__D"}
    report.export_data(tmp_path)
    assert "Suspect records" in (tmp_path / "index.html").read_text()


def test_a_read_sees_exactly_the_records_that_are_not_left_out():
    scorer, rng = fitted("neighbors").scorer, np.random.default_rng(0)
    library, tree = scorer.library, scorer.library.tree
    owners = rng.integers(len(library.owners.taxa), size=60)
    lineages = tree.lineages[tree.leaves[library.owners.taxa]]
    clades = np.where(np.arange(60) < 20, RECORD, lineages[owners, rng.integers(1, 7, 60)])
    reads = library.sequences_of(owners)
    evidence, alignments = scorer.evidence_without(reads, leave_out(library, owners, clades))
    for i, (owner, clade) in enumerate(zip(owners, clades, strict=True)):
        copies = library.owners.copies - (np.arange(len(lineages)) == owner)
        copies = copies if clade == RECORD else library.owners.copies * ~(lineages == clade).any(axis=1)
        hits = alignments.hits.table["reference"][slice(*alignments.hits.offsets[i : i + 2])]
        seen = [[one for one in range(*library.owners.starts[hit : hit + 2]) if copies[one]] for hit in hits]
        assert all(seen)
        found = evidence.scores.clades["clade"][slice(*evidence.scores.offsets[i : i + 2])]
        assert set(found[1:]) == set(lineages[np.concatenate(seen)].ravel()) - {-1}


def test_the_distances_to_clades_are_those_of_a_plain_loop():
    library = fitted("neighbors").scorer.library
    (starts, taxa, copies), tree, owners = library.owners, library.tree, np.arange(0, 150, 7)
    hits = library.index.search(library.sequences_of(owners), 48)
    found = measure_nearest(library, hits, owners)
    distances = hit_distances(library, hits)
    for i, query in enumerate(owners):
        near = [
            (distances[hit], tree.lineages[tree.leaves[taxa[owner]]])
            for hit in range(*hits.offsets[i : i + 2])
            for owner in range(*starts[hits.table["reference"][hit] :][:2])
            for _ in range(copies[owner] * (owner != query))
        ]
        for depth, clade in enumerate(tree.lineages[tree.leaves[taxa[query]]]):
            own = sorted([0] * copies[query] + [d for d, lineage in near if lineage[depth] == clade] + [np.inf] * 9)
            assert found.in_own_clade[i, depth].tolist() == own[: MAX_CLUSTER + 1]
            assert found.in_other_clade[i, depth] == min(
                [d for d, lineage in near if lineage[depth] != clade], default=np.inf
            )
