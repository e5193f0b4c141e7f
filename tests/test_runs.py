"""Reading a sample's files: pairs, counts, and the reads that show a name to be wrong."""

import gzip
import struct
import uuid

import numpy as np
import pandas as pd
import pytest
import qiime2
from artifacts import ours
from helpers import fasta, fitted_to_genes, mutate, pack, random_reads, reverse_complement, run, simulated_genes
from q2_types.per_sample_sequences import CasavaOneEightSingleLanePerSampleDirFmt
from run_files import READS, bam, depths, fastq, write, write_reads

from q2_taxoclass import estimate_abundance, read_sample_files, save_model
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.io.runs import checks
from q2_taxoclass.io.runs.samples import read_demultiplexed
from q2_taxoclass.io.runs.sources import sample_batches
from q2_taxoclass.io.sequences import BAM_END_MARKER
from q2_taxoclass.stock_action import as_stock_pipeline

GENES, LABELS = simulated_genes()


@pytest.mark.parametrize("copy", ["barcode01.fastq.gz", "barcode01_filtered.fastq"])
def test_a_joined_file_beside_its_chunks_stops_the_run(tmp_path, copy):
    chunk = "barcode01/FAX1_pass_barcode01_0a1b2c3d_4e5f6a7b_{}.fastq.gz"
    write(tmp_path, f"{chunk.format(0)} {chunk.format(1)}=a barcode01/{copy}=a")
    with pytest.raises(ValueError, match=rf"'a\.0' is in both .*_1\.fastq\.gz and .*{copy}"):
        depths(read_sample_files(tmp_path))


def test_mates_that_a_sheet_lists_as_two_single_files_stop_the_run(tmp_path):
    for mate in 1, 2:
        write_reads(tmp_path / f"{mate}.fq", {f"r.7/{mate}": READS[0]})
    (tmp_path / "sheet").write_text("sample-id,file\na,1.fq\na,2.fq\n")
    with pytest.raises(ValueError, match="would count it twice"):
        depths(read_sample_files(tmp_path / "sheet"))


def tagged_file(tags):
    reads = [READS[0]] * len(tags)
    if isinstance(tags[0], bytes):
        return bam({f"r{i}": read for i, read in enumerate(reads)}, tags)
    return fastq({f"r{i} {tag}": read for i, (tag, read) in enumerate(zip(tags, reads, strict=True))})


def lima_tag(*barcodes):
    return b"bcBS" + struct.pack("<iHH", 2, *barcodes)


@pytest.mark.parametrize(
    "tags",
    [
        ("ch=1 barcode=barcode01", "ch=1 barcode=barcode02"),
        ("\tBC:Z:gut", "\tBC:Z:soil"),
        ("\tSM:Z:barcode01", "\tSM:Z:barcode02"),
        ("\tal:Z:gut", "\tal:Z:soil"),
        ("\tRG:Z:0d85_dna_sup@v5.2.0_SQK-16S114-24_barcode01", "\tRG:Z:0d85_dna_sup@v5.2.0_SQK-16S114-24_barcode02"),
        ("\tRG:Z:0d85_dna_sup@v5.2.0_gut", "\tRG:Z:0d85_dna_sup@v5.2.0_soil"),
        ("bc=3,3 bq=100", "bc=3,4 bq=100"),
        ("\tbc:B:S,3,3", "\tbc:B:S,4,4"),
        (b"BCZgut\0", b"BCZsoil\0"),
        (b"RGZaaaa/0--0\0", b"RGZaaaa/1--1\0"),
        (lima_tag(0, 10), lima_tag(1, 10)),
    ],
    ids=range(11),
)
def test_a_second_barcode_anywhere_in_a_file_stops_the_run(tmp_path, monkeypatch, tags):
    monkeypatch.setattr(checks, "HEAD_BYTES", 1000)
    one, other = tags
    (tmp_path / "a").write_bytes(tagged_file([one] * 9))
    assert depths(read_sample_files(tmp_path / "a")) == {"a": 9}
    (tmp_path / "a").write_bytes(tagged_file([one] * 9 + [other]))
    with pytest.raises(ValueError, match="several samples"):
        depths(read_sample_files(tmp_path / "a"))


@pytest.mark.parametrize(
    "tags",
    [
        ("barcode=barcode01\tBC:Z:barcode03", "barcode=barcode02\tBC:Z:barcode03"),
        ("\tRG:Z:0d85_dna_sup@v5.2.0_barcode01", "\tRG:Z:77aa_dna_sup@v5.2.0_barcode01"),
        ("\tBC:Z:ACGTACGT", "\tBC:Z:ACGTACGA"),
        (lima_tag(1, 2), lima_tag(2, 1)),
    ],
    ids=["classified again", "two runs", "an error in an index", "either strand"],
)
def test_tags_that_differ_within_one_sample_are_accepted(tmp_path, tags):
    (tmp_path / "a").write_bytes(tagged_file(tags))
    assert depths(read_sample_files(tmp_path / "a")) == {"a": 2}


def test_a_bam_file_without_its_end_marker_stops_the_run(tmp_path):
    (tmp_path / "a.bam").write_bytes(bam({"r": READS[0]}).removesuffix(BAM_END_MARKER))
    with pytest.raises(ValueError, match="truncated"):
        depths(read_sample_files(tmp_path / "a.bam"))


@pytest.mark.parametrize("length", [250, 1400])
def test_replicates_whose_reads_were_numbered_alike_are_no_pair(tmp_path, length):
    for number in 1, 2:
        write_reads(tmp_path / f"mouse_{number}.fq", {f"read{i}": GENES[number][:length] for i in range(3)})
    assert depths(read_sample_files(sorted(tmp_path.iterdir()))) == {"mouse_1": 3, "mouse_2": 3}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"a": GENES[0]}, {"a": GENES[1]}, "are no pair"),
        ({"a": READS[0]}, {"b": READS[1]}, "out of step: 'a' meets 'b'"),
        ({"a": READS[0]}, {"a": READS[1], "b": READS[1]}, "'the end' meets 'b'"),
        ({"a barcode=barcode01": READS[0], "b barcode=barcode02": READS[0]}, {}, "several samples"),
    ],
    ids=range(4),
)
def test_the_reads_of_an_artifact_are_checked_too(tmp_path, first, second, message):
    write_reads(tmp_path / "1.fastq.gz", first)
    write_reads(tmp_path / "2.fastq.gz", second)
    (tmp_path / "MANIFEST").write_text("sample-id,filename,direction\ns,1.fastq.gz,forward\ns,2.fastq.gz,reverse\n")
    with pytest.raises(ValueError, match=message):
        depths(read_demultiplexed(tmp_path))


@pytest.mark.parametrize(("insert", "mate"), [(460, 250), (253, 150), (900, 300)])
def test_pairs_that_the_sra_did_not_split_stop_the_run(tmp_path, insert, mate):
    amplicons = {f"SRR1.{i + 1}": GENES[i][:insert] for i in range(4)}
    write_reads(tmp_path / "SRR1.fastq", amplicons)
    assert depths(read_sample_files(tmp_path)) == {"SRR1": 4}
    unsplit = {name: bases[:mate] + reverse_complement(bases)[:mate] for name, bases in amplicons.items()}
    write_reads(tmp_path / "SRR1.fastq", unsplit)
    with pytest.raises(ValueError, match="fasterq-dump --split-3 SRR1"):
        depths(read_sample_files(tmp_path))


def test_a_size_counts_wherever_it_first_appears(tmp_path):
    names = ["a", "b", "c", "d", "e;size=40;", "size=5;f", "prize_size=9"]
    (tmp_path / "a.fasta").write_text(fasta(dict.fromkeys(names, READS[0])))
    assert depths(read_sample_files(tmp_path / "a.fasta")) == {"a": 50}
    (tmp_path / "a.fasta").write_text(fasta({"a 1:N:0;size=40": READS[0]}))
    with pytest.raises(ValueError, match="after a space"):
        depths(read_sample_files(tmp_path / "a.fasta"))


def test_the_parents_of_a_duplex_read_are_not_counted(tmp_path):
    one, other, third = (str(uuid.UUID(int=i)) for i in range(3))
    (tmp_path / "a.bam").write_bytes(bam({one: GENES[1], f"{one};{other}": GENES[0], other: GENES[0], third: GENES[5]}))
    result = estimate_abundance(read_sample_files(tmp_path / "a.bam"), fitted_to_genes(), assignments=True)
    assert result.counts["a"].to_dict() == {LABELS[0]: 1, LABELS[5]: 1, "Unassigned": 0}
    assert result.assignments["Read ID"].tolist() == [f"{one};{other}", third]
    assert result.repairs == ["Left out 2 reads of a that are the parents of its duplex reads."]


def test_tables_dereplicated_reads_and_standard_input_keep_their_counts(tmp_path):
    save_model(fitted_to_genes(), tmp_path / "model")
    pd.DataFrame({"a": [7, 0], "b": [2, 3]}, [GENES[0], GENES[5]]).to_csv(tmp_path / "table.csv")
    reads = fasta({"x;size=4": GENES[0], "y;size=1": GENES[5]})
    printed = run("taxoclass", "estimate-abundance", "model", "table.csv", "-", input=reads, cwd=tmp_path).stdout
    assert printed.splitlines()[:3] == ["Taxon\ta\tb\tstdin", f"{LABELS[0]}\t7\t2\t4", f"{LABELS[5]}\t0\t3\t1"]
    pd.DataFrame({"a": [7, 0]}, ["asv1", "asv2"]).to_csv(tmp_path / "table.csv")
    with pytest.raises(ValueError, match="must have sequences as its IDs"):
        read_sample_files(tmp_path / "table.csv")


@pytest.mark.parametrize("length", [80, 150, 200, 280, 400])
def test_mates_are_merged_where_they_overlap_and_else_joined(tmp_path, length):
    rng, (insert, adapter) = np.random.default_rng(0), random_reads(2, 400, seed=length)
    insert = "A" + insert[: length - 2] + "T"
    first, second = ((one + adapter[:30] + "G" * 150)[:150] for one in (insert, reverse_complement(insert)))
    if length == 200:  # The late bases of each mate are its worst.
        first = first[:130] + mutate(first[130:], 3, rng)
    (tmp_path / "a").write_bytes(fastq({"r/1": first, "r/2": second}))
    ((_, reads, _),) = sample_batches("a", read_sample_files(tmp_path / "a")["a"], 9)
    assert list(map(decode, reads)) == [insert if length < 300 else f"{insert[:150]} {insert[-150:]}"]


def test_both_mates_inform_a_pair_that_counts_once_in_qiime_and_in_the_command(tmp_path):
    classifier = type(fitted_to_genes())().fit([*GENES, GENES[0][:700] + GENES[1][700:]], [*LABELS, LABELS[0] + "x"])
    folder = CasavaOneEightSingleLanePerSampleDirFmt()
    for mate, bases in (1, GENES[0][:300]), (2, reverse_complement(GENES[0][-300:])):
        (folder.path / f"s_0_L001_R{mate}_001.fastq.gz").write_bytes(gzip.compress(fastq(dict.fromkeys("abc", bases))))
    pairs = qiime2.Artifact.import_data("SampleData[PairedEndSequencesWithQuality]", folder)
    model = qiime2.Artifact.import_data("TaxonomicClassifier", as_stock_pipeline(classifier))
    table, taxonomy, report = ours["estimate_abundance"](pairs, model, consensus=True, assignments=True)
    expected = {"s": {LABELS[0]: 3, "Unassigned": 0}}
    assert table.view(pd.DataFrame).T.to_dict() == expected
    assert taxonomy.view(pd.DataFrame)["Sequence"][LABELS[0]] == GENES[0][:300] + "N" * 10 + GENES[0][-300:]
    report.export_data(tmp_path)
    assert pd.read_csv(tmp_path / "assignments.tsv.gz", sep="\t")["Read ID"].tolist() == list("abc")
    assert (
        estimate_abundance(read_sample_files(pairs.save(str(tmp_path / "a"))), classifier).counts.to_dict() == expected
    )


def test_dark_tails_are_cut_on_both_strands_and_on_each_side_of_a_break():
    (read,) = ("A" + one + "T" for one in random_reads(1, 60, letters="AT"))
    tailed = read + "G" * 20 + "A" + "G" * 30
    given_reads = [
        tailed,
        reverse_complement(tailed),
        f"{tailed} {reverse_complement(tailed)}",
        read + "G" * 8,
        "G" * 99,
    ]
    expected = [read, reverse_complement(read), f"{read} {reverse_complement(read)}", read + "G" * 8, ""]
    assert list(map(decode, pack(given_reads).without_dark_tails())) == expected
