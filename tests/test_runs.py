"""From what sequencers write to each sample's reads."""

import gzip
import lzma
import struct
import uuid

import numpy as np
import pandas as pd
import pytest
import qiime2
from artifacts import ours
from helpers import fasta, fitted_to_genes, mutate, pack, random_reads, reverse_complement, run, simulated_genes
from hypothesis import given
from hypothesis import strategies as st
from q2_types.per_sample_sequences import CasavaOneEightSingleLanePerSampleDirFmt

from q2_taxoclass import estimate_abundance, read_sample_files, read_sequences, save_model
from q2_taxoclass.core.sequences import decode, encoded_batches, record_batches
from q2_taxoclass.io import sequences as sequence_files
from q2_taxoclass.io.runs.sources import sample_batches
from q2_taxoclass.stock_action import as_stock_pipeline

GENES, LABELS = simulated_genes()


def fastq(reads):
    return "".join(f"@{name}\n{bases}\n+\n{'I' * len(bases)}\n" for name, bases in reads.items()).encode()


def bam(reads, tags=b""):
    content = b"BAM\1" + struct.pack("<ii", 0, 0)
    for name, bases in reads.items():
        codes = [*("=ACMGRSVT".index(base) for base in bases), 0]
        fields = struct.pack("<iiBBHHHiiii", -1, -1, len(name) + 1, 0, 4680, 0, 4, len(bases), -1, -1, 0)
        packed = bytes(16 * one + other for one, other in zip(codes[:-1:2], codes[1::2], strict=False))
        record = fields + name.encode() + b"\0" + packed + b"\x1e" * len(bases) + tags
        content += struct.pack("<i", len(record)) + record
    return gzip.compress(content)


def write(folder, layout):
    """Write two reads to each file. Files whose names have the same text after a '=' get the same IDs and reads."""
    for entry in layout.split(" | " if " | " in layout else None):
        name, _, key = entry.partition("=")
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        reads = {f"{(key or name).replace(' ', '')}.{i}": GENES[i][:200] for i in (5, 6)}
        packing = {".gz": gzip.compress, ".bgz": gzip.compress, ".xz": lzma.compress}.get(path.suffix, bytes)
        is_reads = path.suffix not in (".csv", ".pod5", ".summary", ".pbi", ".md5")
        path.write_bytes(bam(reads) if path.suffix == ".bam" else packing(fastq(reads)) if is_reads else b"notes")


def depths(samples):
    return {name: sum(sum(counts) for *_, counts in sample_batches(name, reads, 3)) for name, reads in samples.items()}


CHUNK = "FAX1_pass_{}0a1b2c3d_4e5f6a7b_{}.fastq.gz"
LAYOUTS = {
    "dorado demux": (
        "K-24_barcode01.bam K-24_barcode02.bam unclassified.bam",
        {"barcode01": 2, "barcode02": 2},
        "without a barcode",
    ),
    "lima": (
        "m1.demux.bc1--bc2.fastq.gz m1.demux.bc1--bc3.fastq.gz m1.demux.lima.summary",
        {"bc1--bc2": 2, "bc1--bc3": 2},
        "",
    ),
    "Revio": (
        "hifi_reads/m1.hifi_reads.bc2001.bam hifi_reads/m1.hifi_reads.bc2001.bam.pbi "
        "hifi_reads/m1.hifi_reads.unassigned.bam fail_reads/m1.fail_reads.bc2001.bam",
        {"bc2001": 2},
        "failed reads",
    ),
    "Illumina lanes": (
        "A_1_S1_L001_R1_001.fastq.gz=a A_1_S1_L001_R2_001.fastq.gz=a A_1_S1_L002_R1_001.fastq.gz=b "
        "A_1_S1_L002_R2_001.fastq.gz=b A_1_S1_L001_I1_001.fastq.gz B_S2_R1_001.fastq.gz "
        "Undetermined_S0_L001_R1_001.fastq.gz Reports/stats.csv",
        {"A_1": 4, "B": 2},
        "index reads",
    ),
    "BaseSpace": ("A_L001-ds.1/A_S1_L001_R1_001.fastq.gz A_L002-ds.2/A_S1_L002_R1_001.fastq.gz", {"A": 4}, ""),
    "SRA": ("SRR1_1.fastq=a SRR1_2.fastq=a SRR1.fastq SRR2.fastq SRR2.fastq.md5", {"SRR1": 4, "SRR2": 2}, ""),
    "plain pairs": (
        "a_R1.fq=a a_R2.fq=a b.1.fq=b b.2.fq=b c_R1_trimmed.fq=c c_R2_trimmed.fq=c",
        {"a": 2, "b": 2, "c": 2},
        "",
    ),
    "MinKNOW": (
        f"fastq_pass/barcode01/{CHUNK.format('barcode01_', 1)} "
        f"fastq_pass/barcode01/{CHUNK.format('barcode01_', 2)} fastq_pass/gut/{CHUNK.format('gut_', 0)} "
        "fastq_pass/unclassified/a.fastq fastq_fail/barcode01/a.fastq bam_pass/barcode01/a.bam pod5/a.pod5 "
        "other_reports/a.csv",
        {"barcode01": 4, "gut": 2},
        "reads outside fastq_pass: run/bam_pass",
    ),
    "MinKNOW without barcodes": (
        f"fastq_pass/{CHUNK.format('', 0)} fastq_pass/{CHUNK.format('', 1)} fastq_fail/a.fastq",
        {"run": 4},
        "failed",
    ),
    "flat MinKNOW": (
        " ".join(CHUNK.format(f"barcode0{i}_", n) for i in (1, 2) for n in (1, 2)),
        {"barcode01": 4, "barcode02": 4},
        "",
    ),
    "chunks": ("a_0.fastq a_1.fastq a_2.fastq", {"run": 6}, ""),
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


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("gut.fastq soil.fastq", "one sample, 'run', in 2 files, or 2 samples: 'gut', 'soil'"),
        ("mouse_1.fastq mouse_2.fastq", "or 2 samples: 'mouse_1', 'mouse_2'"),
        ("one_barcode01.fastq two_barcode01.fastq", "whether barcode01 .* is one sample"),
        ("a.fastq b/c.fastq", "holds both reads"),
        ("a.fastq b.cram", "b.cram may hold reads"),
        ("1/barcode01/a.fastq 2/barcode01/a.fastq", "Two samples are called 'barcode01'"),
        ("A_S1_L001_R1_001.fastq A_S1_L001_R2_001.fastq", "out of step"),
        ("pod5/a.pod5", "no samples. Left out raw signal"),
    ],
)
def test_an_unclear_layout_is_refused(tmp_path, layout, message):
    write(tmp_path / "run", layout)
    with pytest.raises(ValueError, match=message):
        depths(read_sample_files(tmp_path / "run"))


def test_dangling_links_partial_copies_and_pooled_barcodes_are_refused(tmp_path):
    write(tmp_path, "a/barcode01/x.fastq b/x.fastq.gz=x")
    (tmp_path / "a/barcode01/y.fastq").symlink_to("gone")
    (tmp_path / "b/x.fastq").write_bytes(fastq({"x.5": GENES[5][:200]}))
    (tmp_path / "c").write_bytes(fastq({f"r{i} barcode=barcode0{i}": GENES[0] for i in (1, 2)}))
    for name, message in ("a", "gone, which is missing"), ("b", "the same 1 read"), ("c", "several samples"):
        with pytest.raises(ValueError, match=message):
            read_sample_files(tmp_path / name)


def test_files_named_one_by_one_are_samples_in_that_order_unless_they_are_mates(tmp_path):
    write(tmp_path, "z.fastq m_1.fastq=m m_2.fastq=m k_1.fastq k_2.fastq K_barcode01.fastq unclassified.fastq")
    names = "z", "m_2", "m_1", "k_1", "k_2", "K_barcode01"
    assert list(read_sample_files(tmp_path / f"{name}.fastq" for name in names)) == [
        "z",
        "m",
        "k_1",
        "k_2",
        "K_barcode01",
    ]
    assert depths(read_sample_files(tmp_path / "unclassified.fastq")) == {"unclassified": 2}


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("sample-id\tabsolute-filepath\nx\t{0}/barcode01/a.fastq\nx\t{0}/barcode02\n", {"x": 6}),
        ("My run\r\nSample;Forward;Reverse\r\n\r\nx;barcode02/b.fastq;barcode02/c.fastq\r\n", {"x": 2}),
        ("flow_cell_id,barcode,alias\nF,barcode01,gut\nF,barcode07,blank\n", {"gut": 2, "blank": 0, "barcode02": 4}),
        ("[Data]\nSample_ID,Sample_Name\n1,gut\n2,gut\n", {"gut": 6}),
    ],
    ids=range(4),
)
def test_a_sample_sheet_settles_the_samples_and_names_them(tmp_path, sheet, expected):
    write(tmp_path / "run", "barcode01/a.fastq barcode02/b.fastq=b barcode02/c.fastq=b")
    (tmp_path / "sheet").write_text(sheet.format(tmp_path / "run"), newline="")
    assert depths(read_sample_files(tmp_path / "run", tmp_path / "sheet")) == expected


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


PIECES = [">", "@", "+", "\n", "\n", "\r\n", "\r", " ", "\t", "r1", "é", "ACGT", "acgun", "-", "!", "IIII"]
RECORDS = [">a b\nACGT\nAC\n", ">c\r\nacgu\r\n", "@d e\nACGT\n+\nIIII\n", "@f\r\nAC\r\n+f\r\n@+\r\n", "@g\n\n+\n\n"]


@given(
    st.sampled_from([RECORDS[:2], RECORDS[2:]]).flatmap(
        lambda own: st.lists(st.sampled_from(own * 20 + PIECES), max_size=12)
    ),
    st.integers(1, 4),
)
def test_the_compiled_parser_gives_the_records_or_the_error_of_the_plain_one(tmp_path_factory, pieces, size):
    (path := tmp_path_factory.mktemp("reads") / "reads").write_bytes("".join(pieces).encode())

    def outcome(batches):
        try:
            return [record for ids, reads in batches() for record in zip(ids, reads, strict=True)]
        except ValueError as error:
            return type(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sequence_files, "CHUNK_BYTES", 40)
        compiled = outcome(lambda: record_batches(read_sequences(path), size))
    assert compiled == outcome(lambda: encoded_batches(read_sequences(path).items(), size))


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
