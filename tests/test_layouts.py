"""From folders and sample sheets to samples. Each file that `write` makes has two reads."""

import random
import re

import pytest
from helpers import random_reads, reverse_complement
from run_files import READS, depths, fastq, read_ids, write, write_reads

from q2_taxoclass import read_sample_files

RUN = "20250603_1201_3E_FAX1_0a1b2c3d"
RUN_ID = "0d85015e-1111-2222-3333-444455556666"


def chunks(folder, alias, n=2, flow_cell="FAX1", run="0a1b2c3d", status="pass"):
    name = "_".join(filter(None, [flow_cell, status, alias, run, "4e5f6a7b"]))
    return "".join(f"{folder}/{name}_{i}.fastq.gz " for i in range(n))


def pair(pattern):
    """Return both files of a pair, whose mate stands at the '?'."""
    return "".join(f"{pattern.replace('?', mate)}.fastq.gz={pattern} " for mate in "12")


# Each has its files, the reads of each sample, and part of the note on what was left out.
LAYOUTS = {
    "MinKNOW": (
        chunks("fastq_pass/barcode01", "barcode01")
        + chunks("fastq_pass/heart_fail", "heart_fail", 1)
        + chunks("fastq_pass/unclassified", "unclassified")
        + "fastq_pass/barcode02/ fastq_fail/barcode01/a.fastq bam_pass/barcode01/a.bam pod5/a.pod5 other_reports/a.csv",
        {"barcode01": 4, "barcode02": 0, "heart_fail": 2},
        "reads that are in fastq_pass too: run/bam_pass",
    ),
    "MinKNOW without barcodes": (chunks("fastq_pass", "") + "fastq_fail/a.fastq", {"run": 4}, "failed reads"),
    "MinKNOW's experiment": (
        chunks(f"gut/{RUN}/fastq_pass", "") + chunks("soil/20250603_1201_3F_FAX2_9a1b2c3d/fastq_pass", "", 1, "FAX2"),
        {"gut": 4, "soil": 2},
        "",
    ),
    "MinKNOW's chunks in one folder": (
        chunks(".", "barcode01") + chunks(".", "barcode02") + chunks(".", "barcode02", status="fail"),
        {"barcode01": 4, "barcode02": 4},
        "failed reads",
    ),
    "Guppy": (
        "pass/fastq_runid_ab12_0_0.fastq pass/fastq_runid_ab12_1_0.fastq fail/fastq_runid_ab12_0_0.fastq",
        {"run": 4},
        "failed reads",
    ),
    "Dorado's folders": (
        f"exp/no_sample/{RUN}/bam_pass/barcode04/FAX1_pass_barcode04_0a1b2c3d_4e5f6a7b_0.bam",
        {"barcode04": 2},
        "",
    ),
    "Dorado's files": (
        f"{RUN_ID}_SQK-16S114-24_barcode01.bam {RUN_ID}_SQK-16S114-24_barcode02.bam {RUN_ID}_unclassified.bam",
        {"barcode01": 2, "barcode02": 2},
        "without a barcode",
    ),
    "Dorado's aliases": ("T0.bam T1.bam unclassified.bam", {"T0": 2, "T1": 2}, "without a barcode"),
    "lima": (
        "m1.demux.bc1--bc2.fastq.gz m1.demux.bc1--bc3.fastq.gz m1.demux.lima.summary m1.demux.removed.fastq.gz",
        {"bc1--bc2": 2, "bc1--bc3": 2},
        "without a barcode",
    ),
    "Revio": (
        "hifi_reads/m1.hifi_reads.bc2001.bam hifi_reads/m1.hifi_reads.bc2001.bam.pbi "
        "hifi_reads/m1.hifi_reads.unassigned.bam fail_reads/m1.fail_reads.bc2001.bam",
        {"bc2001": 2},
        "failed reads",
    ),
    "Illumina": (
        pair("A_1_S1_L001_R?_001")
        + pair("A_1_S1_L002_R?_001")
        + "A_1_S1_L001_I1_001.fastq.gz project/7/B_S2_R1_001.fastq.gz Undetermined_S0_L001_R1_001.fastq.gz",
        {"A_1": 4, "B": 2},
        "index reads",
    ),
    "Illumina's two blanks": (
        pair("blank_S1_L001_R?_001") + pair("blank_S9_L001_R?_001"),
        {"blank_S1": 2, "blank_S9": 2},
        "",
    ),
    "Illumina's third read": (
        "A_S1_L001_R1_001.fastq=a A_S1_L001_R2_001.fastq A_S1_L001_R3_001.fastq=a",
        {"A": 2},
        "index reads",
    ),
    "Illumina without numbers": (pair("m_1_L001_R?_001") + pair("m_2_L001_R?_001"), {"m_1": 2, "m_2": 2}, ""),
    "Illumina's files after Trim Galore": (pair("A_S1_L001_R?_001_val_?"), {"A": 2}, ""),
    "BaseSpace": ("A_L001-ds.1/A_S1_L001_R1_001.fastq.gz A_L002-ds.2/A_S1_L002_R1_001.fastq.gz", {"A": 4}, ""),
    "AVITI": (
        pair("Samples/P/A/A_L1_R?")
        + pair("Samples/P/A/A_L2_R?")
        + pair("Samples/Q/B/B_R?")
        + pair("Samples/Unassigned/Unassigned_R?")
        + "Samples/Q/B/B_I1.fastq.gz Samples/Q/B/B_stats.json",
        {"A": 4, "B": 2},
        "without a barcode",
    ),
    "MGI": (
        pair("L01/V300012345_L01_41_?") + pair("L01/V300012345_L01_42_?") + pair("L01/V300012345_L01_undecoded_?"),
        {"41": 2, "42": 2},
        "without a barcode",
    ),
    "Novogene's amplicons": (
        pair("01.RawData/A/A_?") + pair("01.RawData/A/A.raw_?") + pair("01.RawData/B/B_?") + "00.CleanData/A/A.fastq",
        {"A": 2, "B": 2},
        "untrimmed",
    ),
    "Novogene's lanes": (
        pair("A/A_FKDN220123456-1A_H7VKWDSX3_L1_?") + pair("A/A_FKDN220123456-1A_H7VKWDSX3_L2_?"),
        {"A": 4},
        "",
    ),
    "SRA": (pair("SRR1_?") + "SRR1.fastq SRR2.fastq SRR2.fastq.md5", {"SRR1": 4, "SRR2": 2}, ""),
    "pairs": (
        pair("a_R?") + pair("b.?") + pair("c_R?_trimmed") + pair("d_R?_val_?"),
        {"a": 2, "b": 2, "c": 2, "d": 2},
        "",
    ),
    "replicates called R1 and R2": (pair("soil_R1_R?") + pair("soil_R2_R?"), {"soil_R1": 2, "soil_R2": 2}, ""),
    "a pair in a barcode's folder": (pair("barcode01/barcode01_R?"), {"barcode01": 2}, ""),
    "pairs named after barcodes": (pair("barcode01_R?") + pair("barcode02_R?"), {"barcode01": 2, "barcode02": 2}, ""),
    "a folder for each sample": (
        "heart_fail/a.fq pass/a.fq fail/a.fq unclassified_soil/x/a.fq empty/ " + pair("gut/reads_R?_001"),
        {"empty": 0, "fail": 2, "gut": 2, "heart_fail": 2, "pass": 2, "unclassified_soil": 2},
        "",
    ),
    "odd endings": (
        "barcode01/a.fastq.bgz | barcode01/b.fastq (1).gz | barcode01/c.fastq.txt | barcode01/d.FQ.xz | "
        "barcode01/reads",
        {"barcode01": 10},
        "",
    ),
    "copies": ("a.fastq=a | a.fastq.gz=a | a (1).fastq=a | a.bam=a", {"run": 2}, "copies of other files"),
}


@pytest.mark.parametrize("title", LAYOUTS)
def test_each_layout_gives_its_samples_with_every_read_once(tmp_path, title):
    layout, expected, note = LAYOUTS[title]
    write(tmp_path / "run", layout)
    samples = read_sample_files(tmp_path / "run")
    assert depths(samples) == expected
    assert note in " ".join(samples.notes) if note else not samples.notes


# Each has its files, and the reads of each sample if the draft is given back as it is.
UNCLEAR = {
    "a time series": ("day0.fastq day7.fastq day14.fastq", {"day0": 2, "day7": 2, "day14": 2}),
    "replicates": ("mouse_1.fastq mouse_2.fastq", {"mouse_1": 2, "mouse_2": 2}),
    "no barcode's folder": ("metabarcode1/gut.fq metabarcode1/soil.fq", {"gut": 2, "soil": 2}),
    "one barcode twice": ("one_barcode01.fastq two_barcode01.fastq", {"barcode01": 2, "barcode01_2": 2}),
    "two runs": (
        chunks("1/barcode01", "barcode01", 5) + chunks("2/barcode01", "barcode01", 1, "FAX2"),
        {"1_barcode01": 10, "2_barcode01": 2},
    ),
    "parts of a barcode": ("barcode01_0.fq barcode01_1.fq unclassified.fq", {"barcode01_0": 2, "barcode01_1": 2}),
    "folders of lanes": ("lane1/gut.fq lane2/gut.fq", {"lane1": 2, "lane2": 2}),
    "files beside folders": ("a.fastq b/c.fastq", {"run": 2, "b": 2}),
    "lanes or lakes": (pair("gut_L1_R?") + pair("gut_L2_R?"), {"gut_L1": 2, "gut_L2": 2}),
    "a trimmed copy": ("raw_R1.fq=a raw_R2.fq=a cut_R1.fq=a cut_R2.fq=a", {"raw": 2, "cut": 2}),
    "one barcode in two of MGI's lanes": (
        pair("L01/V300012345_L01_7_?") + pair("L02/V300012345_L02_7_?"),
        {"L01_7": 2, "L02_7": 2},
    ),
    "one pair of barcodes in two of MGI's lanes": (
        pair("L01/V300012345_L01_UDB-7_?") + pair("L02/V300012345_L02_UDB-7_?"),
        {"L01_UDB-7": 2, "L02_UDB-7": 2},
    ),
    "lanes or lakes in a folder called Samples": (
        pair("Samples/gut_L1_R?") + pair("Samples/gut_L2_R?"),
        {"gut_L1": 2, "gut_L2": 2},
    ),
    "names that a sheet must quote": ("#gut, a.fq | +$HOME.fq", {"gut, a": 2, "$HOME": 2}),
}


@pytest.mark.parametrize("title", UNCLEAR)
def test_an_unclear_layout_is_refused_with_a_draft_that_can_be_given_back(tmp_path, title):
    layout, drafted = UNCLEAR[title]
    write(tmp_path / "run", layout)
    with pytest.raises(ValueError, match="draft sample sheet") as refusal:
        read_sample_files(tmp_path / "run")
    (tmp_path / "sheet").write_text(f"Error: {refusal.value}\n")
    assert depths(read_sample_files(tmp_path / "run", tmp_path / "sheet")) == drafted


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("a.fastq b.cram", "b.cram may hold reads"),
        ("A_S1_L001_R1_001.fastq A_S1_L001_R2_001.fastq", "out of step"),
        (chunks("barcode01", "barcode01") + chunks("barcode01", "barcode01", 1, "FAX2"), "draft sample sheet"),
        ("barcode01/a.fastq=a barcode01_merged/all.fastq=a", "draft sample sheet"),
        ("d.bc1--bc2.fastq=a d.bc1--bc2_filtered.fastq=a", "draft sample sheet"),
        ("pod5/a.pod5", "no samples. Left out raw signal"),
    ],
)
def test_a_folder_whose_reads_cannot_all_be_counted_is_refused(tmp_path, layout, message):
    write(tmp_path / "run", layout)
    with pytest.raises(ValueError, match=message):
        depths(read_sample_files(tmp_path / "run"))


def test_dangling_links_second_links_and_partial_copies_are_refused(tmp_path):
    write(tmp_path, "a/barcode01/x.fastq b/x.fastq.gz=x c/barcode01/x.fastq c/barcode02/")
    (tmp_path / "a/barcode01/y.fastq").symlink_to("gone")
    (tmp_path / "b/x.fastq").write_bytes(fastq({"x.0": READS[0]}))
    (tmp_path / "c/barcode02/x.fastq").symlink_to("../barcode01/x.fastq")
    for name, message in ("a", "gone, which is missing"), ("b", "the same 1 read"), ("c", "given twice"):
        with pytest.raises(ValueError, match=message):
            read_sample_files(tmp_path / name)


def test_aliases_are_samples_if_their_reads_have_different_barcodes(tmp_path):
    for number in 0, 1:
        write_reads(tmp_path / f"T{number}.fastq", {f"T{number}.1\tBC:Z:T{number}": READS[0]})
    assert depths(read_sample_files(tmp_path)) == {"T0": 1, "T1": 1}


def test_files_named_one_by_one_are_samples_in_that_order_unless_they_are_mates(tmp_path):
    write(tmp_path, "z.fastq m_1.fastq=m m_2.fastq=m k_1.fastq k_2.fastq K_barcode01.fastq unclassified.fastq")
    names = "z", "m_1", "k_1", "m_2", "k_2", "K_barcode01", "unclassified"
    samples = read_sample_files(tmp_path / f"{name}.fastq" for name in names)
    assert list(samples) == ["z", "m", "k_1", "k_2", "K_barcode01"]
    assert samples["m"].files == [f"{tmp_path}/m_1.fastq + {tmp_path}/m_2.fastq"]
    assert depths(read_sample_files(tmp_path / "unclassified.fastq")) == {"unclassified": 2}


def test_a_wildcard_of_folders_gives_the_samples_of_their_parent(tmp_path):
    write(tmp_path, "barcode01/a.fq barcode01/a.fq.gz_trimming_report.txt barcode02/ unclassified/a.fq")
    assert depths(read_sample_files(sorted(tmp_path.iterdir()))) == {"barcode01": 2, "barcode02": 0}
    assert depths(read_sample_files(tmp_path / "unclassified")) == {"unclassified": 2}


def test_lanes_are_joined_from_folders_and_kept_apart_as_files(tmp_path):
    write(tmp_path, pair("1/A_S1_L001_R?_001") + pair("2/A_S1_L002_R?_001"))
    assert depths(read_sample_files(sorted(tmp_path.iterdir()))) == {"A": 4}
    apart = read_sample_files(sorted(tmp_path.glob("*/*")))
    assert list(depths(apart).values()) == [2, 2]
    assert "give their folder" in apart.notes[0]


BARCODES = "barcode01/a.fastq barcode02/b.fastq barcode02/c.fastq"
LANES = pair("a1_?") + pair("a2_?")
NUMBERED = "2_S1_L001_R1_001.fastq 1_S2_L001_R1_001.fastq 1_S2_L002_R1_001.fastq"
SHEETS = {
    "QIIME 2": (BARCODES, "#SampleID\tabsolute-filepath\n#q2:types\t\nx\t{}/barcode01/a.fastq\nx\tbarcode02", {"x": 6}),
    "typed": (LANES, "My run\r\nSample;Forward;Reverse\r\n\r\nx y;a1_1.fastq.gz;a1_2.fastq.gz\r\n", {"x y": 2}),
    "two lanes by direction": (
        LANES,
        "sample-id,filename,direction\n# made by hand, today\nx,a1_1.fastq.gz,forward\nx,a2_1.fastq.gz,forward\n"
        "x,a1_2.fastq.gz,reverse\nx,a2_2.fastq.gz,reverse\n",
        {"x": 4},
    ),
    "odd names": (BARCODES, "sample-id,barcode\n[blank],1\n#1,BC02\n", {"[blank]": 2, "#1": 4}),
    "pooled barcodes": (BARCODES, "sample-id,barcode\nx,barcode01\nx,barcode02\n", {"x": 6}),
    "MinKNOW": (
        BARCODES,
        "flow_cell_id,sample_id,barcode,alias\nF,pool,barcode01,gut\nF,pool,barcode07,blank\n",
        {"gut": 2, "blank": 0, "barcode02": 4},
    ),
    "MinKNOW without aliases": (
        BARCODES,
        "flow_cell_id,sample_id,barcode\nF,pool,barcode01\nF,pool,barcode02\n",
        {"barcode01": 2, "barcode02": 4},
    ),
    "MinKNOW's numbers for aliases": (
        chunks("fastq_pass/2", "2", 1) + chunks("fastq_pass/1", "1", 2),
        "flow_cell_id,barcode,alias\nFAX1,barcode01,2\nFAX1,barcode02,1\n",
        {"2": 2, "1": 4},
    ),
    "two flow cells": (
        chunks("1/barcode01", "barcode01", 1) + chunks("2/barcode01", "barcode01", 2, "FAX2"),
        "flow_cell_id,barcode,alias\nFAX1,barcode01,gut\nFAX2,barcode01,soil\n",
        {"gut": 2, "soil": 4},
    ),
    "two flow cells and a sample on both": (
        chunks("1/barcode01", "barcode01", 1)
        + chunks("1/barcode02", "barcode02", 1)
        + chunks("2/barcode01", "barcode01", 2, "FAX2")
        + chunks("2/barcode02", "barcode02", 2, "FAX2"),
        "flow_cell_id,barcode,sample\nFAX1,1,gut\nFAX1,2,soil\nFAX2,1,skin\nFAX2,2,soil\n",
        {"gut": 2, "soil": 6, "skin": 4},
    ),
    "Dorado's aliases": ("T0.bam T1.bam", "barcode,alias\nbarcode01,T1\nbarcode02,T0\n", {"T1": 2, "T0": 2}),
    "lima": (
        "d.bc1--bc51.bam d.bc2--bc52.bam d.bc2003.bam",
        "Barcodes,Bio Sample\nbc1--bc51,gut\nbc52--bc2,soil\nbc2003--bc2003,sea\n",
        {"gut": 2, "soil": 2, "sea": 2},
    ),
    "files that bear Illumina's names": (NUMBERED, "[Data]\nSample_ID,Sample_Name\n1,2\n2,1\n", {"2": 2, "1": 4}),
    "files that bear Illumina's IDs": (NUMBERED, "[Data]\nSample_ID,Sample_Name\n2,1\n1,2\n", {"1": 2, "2": 4}),
    "dashes for other signs": (
        "gut-1_S1_R1_001.fastq gut-2_S2_R1_001.fastq",
        "[Header],\nName,x\n,\n[Data],\nSample_ID,Sample_Name\n1,gut_1\n2,gut 2\n",
        {"gut_1": 2, "gut 2": 2},
    ),
    "BCL Convert": (
        NUMBERED,
        "[Reads]\nRead1Cycles,251\n[BCLConvert_Data]\nLane,Sample_ID,Index\n1,2,AC\n1,1,GT\n2,1,GT\n"
        "[Cloud_Data]\nSample_ID,ProjectName\n9,p\n",
        {"2": 2, "1": 4},
    ),
    "AVITI": (
        pair("Samples/A/A_R?"),
        "[SETTINGS]\nSettingName,Value\n[SAMPLES]\nSampleName,Index1\n# Fill in the names.,\nPhiX,AC\nPhiX,GT\nA,TT\n",
        {"PhiX": 0, "A": 2},
    ),
    "ENA": (
        pair("ERR1_?") + pair("ERR2_?"),
        "run_accession\tsample_alias\tfastq_ftp\nERR1\tgut\tftp.x/ERR1_1.fastq.gz\nERR2\tgut\tftp.x/ERR2_1.fastq.gz\n",
        {"gut": 4},
    ),
    "names of folders": ("gut/a.fq gut/b.fq soil/a.fq", "sample-id\ngut\nsoil\n", {"gut": 4, "soil": 2}),
}


def with_sheet(folder, layout, sheet):
    write(folder / "run", layout)
    (folder / "sheet").write_text(sheet.format(folder / "run"), newline="")
    return read_sample_files(folder / "run", folder / "sheet")


@pytest.mark.parametrize("title", SHEETS)
def test_a_sample_sheet_settles_the_samples_and_names_them(tmp_path, title):
    layout, sheet, expected = SHEETS[title]
    assert list(depths(with_sheet(tmp_path, layout, sheet)).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("layout", "sheet", "message"),
    [
        (BARCODES, "sample-id,barcode\n#gut,1\n", "may be a sample or a comment"),
        (BARCODES, "sample-id,barcode\ngut,1\nsoil,barcode01\n", "gives barcode01 to both"),
        (BARCODES, "sample-id,barcode\ngut,1\nsoil,1\n", "gives 1 to both"),
        (BARCODES, "sample-id,barcode\ngut, left,1\n", "has 3 cells"),
        (BARCODES, "sample-id,barcode\nbarcode02,1\n", "not clear whether the files"),
        (BARCODES, "sample,id,barcode\ngut,a,1\ngut,b,2\n", "disagree on which rows"),
        (BARCODES, "sample-id,barcode,negative-control\ngut,1,perhaps\n", "Write yes or no"),
        (BARCODES, "sample-id,barcode,negative-control\ngut,1,+\n", "Write yes or no"),
        (BARCODES, "sample-id,barcode\ngut,barcode09\n", "sheet of another run"),
        (BARCODES, "sample-id,file\ngut,barcode01\nsoil,barcode01/a.fastq\n", "given twice"),
        (BARCODES, "sample-id,file\ngut,barcode09\n", "does not exist"),
        (LANES, "sample-id,file,mate\nx,a1_1.fastq.gz,a1_2.fastq.gz\n", "would not be read"),
        (LANES, "sample-id,file,direction\nx,a1_1.fastq.gz,up\n", "'forward' or 'reverse'"),
        (NUMBERED, "[Data]\nSample_ID\n2\n01\n", "has '01', which no files have"),
        ("1/a.fq 2/a.fq", "Sample_ID,Sample_Name\n1,2\n2,1\n", "not clear whether the files"),
        ("1/barcode01/a.fq 2/barcode01/a.fq", "sample-id,barcode\ngut,1\n", "Two samples are called 'gut'"),
    ],
    ids=range(16),
)
def test_a_sheet_is_read_whole_or_refused(tmp_path, layout, sheet, message):
    with pytest.raises(ValueError, match=message):
        with_sheet(tmp_path, layout, sheet)


@pytest.mark.parametrize(
    "sheet",
    [
        "barcode,alias,type\nbarcode01,a,test_sample\nbarcode02,b,no_template_control\n",
        "sample-id,file,negative-control\na,barcode01,\nb,barcode02,Yes\n",
        "sample-id,barcode,Sample type\na,1,negative\nb,2,Extraction blank\n",
    ],
    ids=range(3),
)
def test_a_sheet_marks_its_negative_controls(tmp_path, sheet):
    samples = with_sheet(tmp_path, BARCODES, sheet)
    assert {name: sample.is_negative_control for name, sample in samples.items()} == {"a": False, "b": True}


# Names that look like the marks of chunks, lanes, mates, barcodes and failed reads
TRICKY_NAMES = (
    "0 1 2 3 01 11 day0 day7 T0 T1 a a_0 a_1 a_2 a_R1 a_R2 a_F a_R a_L1 a_L2 a_S1 a_S2 a-1 a.1 part1 part2 heart_fail "
    "pass fail metabarcode1 unclassified_soil a_I1 blank a_001 1--2 SRR1 reads"
)
# How the files of a sample are named: {n} is its name, {i} its number, {p} that of a part, and ? the mate.
NAMINGS = [
    "fastq_pass/{n}/FAX1_pass_{n}_0a1b2c3d_4e5f6a7b_{p}",
    "fastq_pass/barcode0{i}/FAX1_pass_barcode0{i}_0a1b2c3d_4e5f6a7b_{p}",
    "FAX1_pass_{n}_0a1b2c3d_4e5f6a7b_{p}",
    "{n}_S{i}_L00{p}_R?_001",
    "{i}_S{i}_L00{p}_R?_001",
    "Samples/{n}/{n}_L{p}_R?",
    "{n}/reads_{p}",
    "{n}/{n}_?",
    "{n}_R?",
    "{n}_?",
    "{n}",
]


def write_study(folder, rng):
    """Write samples under random names, and return the IDs of each sample's reads."""
    naming = rng.choice(NAMINGS)
    (insert,) = random_reads(1, 120)
    mates = {"1": insert, "2": reverse_complement(insert)} if "?" in naming else {"": insert}
    truth = {}
    for number, name in enumerate(rng.sample(TRICKY_NAMES.split(), rng.randint(2, 4)), start=1):
        truth[name] = []
        for part in range(1, rng.randint(2, 3) if "{p}" in naming else 2):
            ids = [f"M1:{number}:{part}:{i}" for i in range(rng.randint(1, 2))]
            truth[name] += ids
            for mate, bases in mates.items():
                stem = naming.format(n=name, i=number, p=part).replace("?", mate)
                write_reads(folder / f"{stem}.fastq", dict.fromkeys(ids, bases))
    header, row = (
        ("[Data]\nSample_ID,Sample_Name", "{},{}") if "_S{i}" in naming else ("barcode,alias", "barcode0{},{}")
    )
    return truth, "\n".join([header, *(row.format(*numbered) for numbered in enumerate(truth, start=1))])


def test_under_any_names_the_samples_are_right_or_the_run_stops(tmp_path):
    n_read = 0
    for seed in range(400):
        rng = random.Random(seed)
        folder = tmp_path / str(seed)
        truth, sheet = write_study(folder / "run", rng)
        (folder / "sheet").write_text(sheet)
        has_sheet = rng.random() < 0.5
        try:
            found = read_ids(read_sample_files(folder / "run", folder / "sheet" if has_sheet else None))
        except ValueError as error:
            assert re.search("draft sample sheet|not clear|fit both", str(error)), seed  # noqa: PT017
            continue
        n_read += 1
        assert sorted(found.values()) == sorted(truth.values()), seed
        assert found == truth or not has_sheet, seed
    assert n_read > 300
