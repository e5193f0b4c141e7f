"""Cutting references to an amplicon, beside q2-feature-classifier's extract-reads."""

import artifacts
import lxml.html
import numpy as np
import pandas as pd
import pytest
import skbio
from artifacts import ours, stock
from click.testing import CliRunner
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    case_file,
    estimator,
    fasta,
    fitted,
    mutate,
    pack,
    random_reads,
    reverse_complement,
    run,
    simulated_genes,
)
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass import (
    NaiveBayesClassifier,
    classify,
    cross_validate,
    extract_reads,
    load_model,
    read_sequences,
)
from q2_taxoclass.cli import main
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reports.classifier import classifier_page
from q2_taxoclass.search.kernels import primers as kernels

F, R = "GTGYCAGCMGCCGCGGTAA", "GGACTACNVGGGTWTCTAAT"
F_SITE, R_SITE = "GTGCCAGCAGCCGCGGTAA", "ATTAGATACCCTGGTAGTCC"
PRIMERS = {"f_primer": F, "r_primer": R}
FLANKS = random_reads(2, 150)
GENES = {name: FLANKS[0] + F_SITE + bases + R_SITE + FLANKS[1] for name, bases in BASE_REFERENCE.items()}


def damaged_genes():
    """Real genes on either strand, and sites with mismatches, gaps, ambiguous bases and missing ends."""
    rng = np.random.default_rng(0)
    genes = dict(read_sequences(case_file("long-reads", "reads.fasta")).items())
    for name, bases in list(BASE_REFERENCE.items())[:70]:
        sites = [mutate(site, rng.integers(4), rng, "ACGTN") for site in (F_SITE, R_SITE)]
        first, last = (site[:9] + rng.choice(["", site[9], site[9], site[9] + "T"]) + site[10:] for site in sites)
        gene = FLANKS[0] + first + bases + last + FLANKS[1]
        genes[name] = gene[rng.choice([0, 0, 153]) : len(gene) - rng.choice([0, 0, 154])]
    return {name: reverse_complement(gene) if rng.random() < 0.3 else gene for name, gene in genes.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"identity": 0.9, "read_orientation": "forward", "trim_right": 7, "trunc_len": 245, "trim_left": 5},
        {"read_orientation": "reverse", "max_length": 253, "min_length": 253, "batch_size": 7},
    ],
    ids=range(3),
)
def test_the_stock_actions_amplicons(settings, monkeypatch):
    if not hasattr(skbio.alignment, "local_pairwise_align_ssw"):
        pytest.skip("this stack's scikit-bio lacks the aligner that its extract-reads needs")
    # Later releases sort a primer's spellings. In 2024.5 their order, and so a tie, depends on Python's hash seed.
    spellings = skbio.DNA.expand_degenerates
    monkeypatch.setattr(skbio.DNA, "expand_degenerates", lambda primer: sorted(spellings(primer), key=str))
    genes = artifacts.sequences(damaged_genes())
    mine, theirs = (one["extract_reads"](genes, F, R, **settings)[0].view(pd.Series).map(str) for one in (ours, stock))
    assert len(theirs) > 10
    assert list(mine.items()) == list(theirs.items())


def test_the_stock_actions_parameters():
    mine, theirs = (
        {name: spec.has_default() and spec.default for name, spec in one["extract_reads"].signature.parameters.items()}
        for one in (ours, stock)
    )
    assert list(mine.items()) == [*theirs.items(), ("align_unprimed", False)]


@given(st.text("ACGTN", min_size=1, max_size=40), st.text("ACGTRN", min_size=4, max_size=12))
def test_scores_are_smith_and_watermans(sequence, primer):
    bases, codes = pack([sequence]).bases, pack([primer]).bases
    plain = np.zeros((len(primer) + 1, len(sequence) + 1), int)
    for i, code in enumerate(codes, start=1):
        for j, base in enumerate(bases, start=1):
            gaps = [plain[i - n, j] - 3 - 2 * n for n in range(1, i)] + [
                plain[i, j - n] - 3 - 2 * n for n in range(1, j)
            ]
            plain[i, j] = max(0, plain[i - 1, j - 1] + (0 if base == 15 else 2 if base & code else -3), *gaps)
    scores, work = (np.zeros((n, kernels.MARGIN + len(sequence)), np.int16) for n in (len(plain), 3))
    kernels.fill_scores(bases, codes, scores, work)
    assert scores[:, kernels.MARGIN :].tolist() == plain[:, 1:].tolist()


def test_the_command_keeps_headers_and_takes_primers_as_they_are_printed(tmp_path):
    headers = {f"{name} {BASE_TAXONOMY[name]}": name for name in GENES}
    (tmp_path / "genes").write_text(fasta({header: GENES[name].replace("T", "u") for header, name in headers.items()}))
    options = ["--f-primer", "5'-gtg yca gci gcc gcg gua a-3'", "--r-primer", R, "--batch-size", "9"]
    result = CliRunner().invoke(main, ["-q", "extract-reads", str(tmp_path / "genes"), *options])
    assert result.stdout == fasta({header: BASE_REFERENCE[name] for header, name in headers.items()})


@pytest.mark.parametrize(
    ("primers", "message"),
    [
        ((R, F), "seem to be swapped"),
        ((F, reverse_complement(R)), f"^r_primer seems to be reverse-complemented.* r_primer {R}"),
        ((reverse_complement(F), R), "^f_primer seems"),
        ((reverse_complement(F), reverse_complement(R)), "^f_primer and r_primer seem to be reverse"),
        ((F, "TCCTCCGCTTATTGATATGC"), "almost nothing.* 100% have a site for f_primer, 0% for r_primer"),
        (("TCGTCGGCAGCGTCAGATGTGTATAAGAGACAG" + F, R), "almost nothing.* adapters"),
        (("515F", R), "f_primer must be 4 to 64 bases"),
    ],
    ids=range(7),
)
def test_wrong_primers_get_their_cause(primers, message):
    with pytest.raises(ValueError, match=message):
        extract_reads(GENES, *primers)
    with pytest.raises(ValueError, match=message):
        NaiveBayesClassifier(f_primer=primers[0], r_primer=primers[1]).fit(GENES, BASE_TAXONOMY)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trunc_len": 60, "trim_left": 20}, "No read can be kept"),
        ({"max_length": 100}, "184 amplicons, but none is left"),
        ({"read_orientation": "reverse"}, "read_orientation 'reverse', although"),
    ],
)
def test_settings_that_leave_nothing_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        extract_reads(GENES, F, R, **settings)


def test_every_other_sequence_on_the_other_strand_is_no_swap():
    genes = [gene if i % 2 else reverse_complement(gene) for i, gene in enumerate([*GENES.values()] * 7)]
    assert list(extract_reads(genes, F, R).values()) == [*BASE_REFERENCE.values()] * 7


def test_fitting_with_primers_is_fitting_to_the_amplicons():
    genes = {name: reverse_complement(gene) if i % 3 else gene for i, (name, gene) in enumerate(GENES.items())}
    classifier = NaiveBayesClassifier(**PRIMERS, n_jobs=2).fit(genes, BASE_TAXONOMY)
    assert classify(BASE_READS, classifier).equals(classify(BASE_READS, fitted("naive-bayes")))
    settings = {"candidates": pd.DataFrame({"method": ["naive-bayes"]}), "folds": 2, "read_length": 100}
    whole = cross_validate(genes, BASE_TAXONOMY, **PRIMERS, **settings)
    assert whole.scores.equals(cross_validate(BASE_REFERENCE, BASE_TAXONOMY, **settings).scores)
    with pytest.raises(ValueError, match="two primers"):
        NaiveBayesClassifier(f_primer=F).fit(genes, BASE_TAXONOMY)


def test_references_without_a_site_are_kept_by_alignment_and_the_lost_are_listed():
    trimmed, lost = list(GENES)[5::20], BASE_TAXONOMY["862101"]
    genes = GENES | {name: BASE_REFERENCE[name] + R_SITE + FLANKS[1] for name in trimmed}
    genes |= {trimmed[0]: reverse_complement(BASE_REFERENCE[trimmed[0]])}
    genes |= {name: GENES[name][:200] for name in GENES if BASE_TAXONOMY[name] == lost}
    unfitted = NaiveBayesClassifier(**PRIMERS)
    reference = Reference.build(genes, BASE_TAXONOMY, unfitted)
    kept = {name: bases for name, bases in BASE_REFERENCE.items() if BASE_TAXONOMY[name] != lost}
    assert dict(zip(reference.ids, map(decode, reference.sequences), strict=True)) == kept
    text = lxml.html.fromstring(classifier_page(unfitted.fit_reference(reference))).text_content()
    assert f"Kept {len(trimmed)} of 184" in text
    assert f"Left out {184 - len(kept)} of 184 reference sequences that do not hold the amplicon" in text
    assert "s__pIVWA5" in text.split("Taxa that were lost")[1]


def test_a_taxon_with_half_of_the_amplicon_keeps_its_reads():
    partial = BASE_TAXONOMY["862101"]
    genes = GENES | {name: GENES[name][:300] for name in GENES if BASE_TAXONOMY[name] == partial}
    classifier = estimator("neighbors", **PRIMERS).fit(genes, BASE_TAXONOMY)
    assert partial in classifier.classes_
    assert partial.startswith(classify([BASE_REFERENCE["862101"]], classifier)["Taxon"][0])


def test_a_fit_that_would_lose_most_of_the_reference_is_refused():
    genes = GENES | dict(zip(list(GENES)[2:], random_reads(182, 300), strict=True))
    with pytest.raises(ValueError, match=r"Only 2 of the \d+ reference sequences of k__Archaea"):
        NaiveBayesClassifier(**PRIMERS).fit(genes, dict.fromkeys(GENES, "k__Archaea; a") | {"862101": "k__Archaea; b"})


def test_extract_reads_can_keep_the_sequences_without_a_site():
    trimmed = {name: BASE_REFERENCE[name] + R_SITE + FLANKS[1] for name in list(GENES)[5::20]}
    assert extract_reads(GENES | trimmed, F, R).keys() == GENES.keys() - trimmed.keys()
    assert extract_reads(GENES | trimmed, F, R, align_unprimed=True) == BASE_REFERENCE


def test_every_region_of_a_pool_is_kept(tmp_path):
    (genes, labels), sites = simulated_genes(), random_reads(4, 20, seed=5)
    regions = [(gene[:300], gene[900:1200]) for gene in genes]
    records = [sites[0] + one + sites[1] + FLANKS[0] + sites[2] + other + sites[3] for one, other in regions]
    (tmp_path / "genes").write_text(fasta({f"r{i} {label}": records[i] for i, label in enumerate(labels)}))
    forward, reverse = sites[::2], list(map(reverse_complement, sites[1::2]))
    options = [
        word for pair in zip(forward, reverse, strict=True) for word in ("--f-primer", pair[0], "--r-primer", pair[1])
    ]
    run("taxoclass", "fit", "neighbors", "genes", *options, "-o", "model", cwd=tmp_path)
    in_python = estimator("naive-bayes", f_primer=forward, r_primer=",".join(reverse)).fit(records, labels)
    for classifier in load_model(tmp_path / "model"), in_python:
        assert classifier.model.summary["n_sequences"] == 48
        for reads in zip(*regions, strict=True):
            assert [call.split("; ")[2] for call in classify(reads, classifier)["Taxon"]] == [
                label.split("; ")[2] for label in labels
            ]
    with pytest.raises(ValueError, match="extract-reads takes one pair"):
        extract_reads(records, forward, reverse)
    with pytest.raises(ValueError, match="3 forward primers and 2 reverse"):
        NaiveBayesClassifier(f_primer=[*forward, F], r_primer=reverse).fit(records, labels)
