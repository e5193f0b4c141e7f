"""Files as people, Windows and spreadsheets save them."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import zipfile

import biom
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass import read_candidates, read_class_weights, read_samples, read_sequences, read_taxonomy
from q2_taxoclass.core.sequences import decode, encoded_batches, record_batches, records
from q2_taxoclass.evaluation.candidates import parse_candidates
from q2_taxoclass.io import sequences as sequence_files
from q2_taxoclass.io.files import atomic_output, atomic_outputs


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


FASTA = ">007\nACGTAC\n>NA\nGGTT\n"


@pytest.mark.parametrize(
    "content",
    [
        FASTA.replace("\n", "\r\n"),
        FASTA.replace("\n", "\r"),
        "\ufeff\n\n" + FASTA.rstrip(),
        "# exported\n>007 Quercus × rosacea\nacg\nuac\n\n> NA\tsize=3\n..GG--TT \n",  # noqa: RUF001
        "@007 1:N:0\nACGTAC\n+\nIIIIII\n@NA\nGGTT\n+\n@III\n",
        "\ufeff@007\r\nACGTAC\r\n+\r\nIIIIII\r\n@NA\r\nGGTT\r\n+\r\nIIII\r\n\r\n",
        "@007 Müller \rACGTAC \r+ \rIIIIII \r\r@NA\rGGTT\r+NA\r+III",
        *(module.compress(FASTA.encode()) for module in (gzip, bz2, lzma)),
    ],
    ids=range(10),
)
def test_sequence_files(saved, content):
    found = [(name, decode(codes)) for name, codes in records(read_sequences(saved(content)))]
    assert found == [("007", "ACGTAC"), ("NA", "GGTT")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Feature ID\tTaxon\n", "not FASTA or FASTQ: it starts with 'Feature ID"),
        ("Run 7\n>a\n" + ("ACGT" * 15 + "\n") * 4, "remove any text above"),
        (">a\nACGT\n>\nACGT\n", "number 2 .* has no ID"),
        ("@a\nACGT\n+\nII\n", "cannot be read"),
        (gzip.compress(FASTA.encode(), mtime=0)[:-9], "truncated or damaged"),
        (FASTA.encode("utf-16"), "not UTF-8"),
        ("@a\nAC\nGT\n+\nII\nII\n", "not four lines"),
        (gzip.compress(b"X\n\0\0\0\3\0\4\2\2", mtime=0), "write.csv"),
        (biom.Table(np.ones((1, 1)), ["otu1"], ["s1"]).to_json("a test"), "'otu1', are not sequences"),
    ],
    ids=range(9),
)
def test_bad_sequence_files(saved, content, message):
    with pytest.raises(ValueError, match=message):
        dict(read_sequences(saved(content)).items())


@pytest.mark.parametrize(
    "content",
    [
        "Feature ID\tTaxon\n007\tA; b, c\nNA\tA; d\n",
        "007\tA; b, c\nNA\tA; d",
        "007\tA; b, c\t0.9\nNA\tA; d\t1\n",
        "007 A; b, c\nNA A; d\n",
        "\ufeffMine, v2\r\n\r\nfeature-id\tTAXON\t\r\n#q2:types\r\n007 \tA; b, c\t\r\n\t\r\nNA\tA; d",
        '#OTU ID,taxonomy\n007,"A; b, c"\n,\nNA,A; d\n',
        '"Feature ID";"Taxon"\n"007";"A; b, c"\n"NA";"A; d"\n',
        "Feature ID;Taxon\n007;A; b, c\nNA;A; d\n",
        "Confidence\tTaxon\tFeature ID\n1\tA; b, c\t007\n1\tA; d\tNA\n",
        '"","Kingdom","Phylum","Class"\n"007","A","b, c",NA\n"NA","A","d",NA\n',
        "Kingdom\tPhylum\n007\tA\tb, c\nNA\tA\td\n",
        ">007 a description\tA; b, c\nNA\tA; d\nNA\tA;d\n",
    ],
    ids=range(12),
)
def test_taxonomy_files(saved, content):
    from q2_taxoclass.core.taxonomy import label_key

    assert {name: label_key(label) for name, label in read_taxonomy(saved(content)).items()} == {
        "007": "A;b, c",
        "NA": "A;d",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no taxonomy rows"),
        (FASTA, "holds sequences"),
        ("1\tA;b\n1\tA;c\n", "Duplicate ID: line 2"),
        ("Feature ID,Taxon\n1,A;b\n2,A;b, c\n", "Line 3 .* has 3 columns"),
        ("1\tA\tb\n2\tA\tc\n", "Add a header"),
    ],
    ids=range(5),
)
def test_bad_taxonomy_files(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_taxonomy(saved(content))


@pytest.mark.parametrize(
    "content",
    [
        "A; b\t0.75\nA; c\t2.5e-1\n",
        "\ufeffGut weights\r\nName,Share\r\nA; b,75%\r\n\r\nA; c,25%\r\nTotal,100%\r\n",
        'Taxon;Weight\n"A; b";0,75\n"A; c";0,25\n',
        "Weight\tNote\tTaxon\n0.75\tx\tA; b\n0.25\t\tA; c\n",
        "# Constructed from biom file\n#OTU ID\tWeight\nA; b\t0.75\nA; c\t0.25\n",
        biom.Table(np.array([[0.75], [0.25]]), ["A; b", "A; c"], ["Weight"]).to_json("a test"),
    ],
    ids=range(6),
)
def test_weight_files(saved, content):
    assert read_class_weights(saved(content)) == {"A; b": 0.75, "A; c": 0.25}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Taxon\tWeight\n", "no weights"),
        ("A;b\t1,234\n", "Line 1 .* thousands"),
        ("A;b\t1\nA;c\tlots\n", "Line 2"),
        ("A;b\t1\t2\n", "one weight"),
        ("A;b\t1\nA;c\t\n", "Line 2 .* 'A;c' no weight"),
        ("A;b\t1\nA;b\t2\n", "second weight"),
        (biom.Table(np.ones((1, 2)), ["ACGT" * 20], ["s1", "s2"]).to_json("a test"), "generate-class-weights"),
    ],
    ids=range(7),
)
def test_bad_weight_files(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_class_weights(saved(content))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_damage_is_named_whichever_library_decompresses(saved, compress):
    whole = compress("".join(f">{number}\nACGT\n" for number in range(2000)).encode())
    assert len(dict(read_sequences(saved(whole)).items())) == 2000
    for damaged in whole[:-20], whole[:12] + b"\xff" * 40 + whole[52:]:
        with pytest.raises(ValueError, match="input is truncated or damaged"):
            list(read_sequences(saved(damaged)).items())


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_named_as_one(tmp_path, saved, kind):
    archive = shutil.make_archive(tmp_path / "reads", kind, tmp_path, saved(FASTA).name)
    with pytest.raises(ValueError, match="is an archive"):
        list(read_sequences(archive).items())


def test_an_artifacts_data_is_found_by_name_and_not_by_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "reads.qza", "w") as archive:
        archive.writestr("id/metadata.yaml", "type: FeatureData[Sequence]\n")
        archive.writestr("id/data/notes.txt", "a long note " * 100)
        archive.writestr("id/data/dna-sequences.fasta", FASTA)
    assert dict(read_sequences(tmp_path / "reads.qza").items()) == {"007": "ACGTAC", "NA": "GGTT"}


def test_an_interrupted_write_keeps_the_old_file(saved):
    path = saved("old")

    def interrupted():
        with atomic_output(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_line_break_inside_a_cell_is_refused(tmp_path):
    (tmp_path / "table").write_text('id\tTaxon\na\t"A;\nx"\nb\tA;y\n')
    with pytest.raises(ValueError, match=r"Line 2 .* opens a quote"):
        read_taxonomy(tmp_path / "table")


def test_candidates_may_have_remarks_and_any_order_of_columns_but_no_ambiguous_number(tmp_path):
    (tmp_path / "table").write_text("Method,Notes,ID,n_estimators\nrandom-forest,slow,big,1000\n")
    (candidate,) = parse_candidates(read_candidates(tmp_path / "table"), False)
    assert (candidate.name, candidate.settings) == ("big", {"n_estimators": 1000})
    (tmp_path / "table").write_text("id;method;n_estimators\nbig;random-forest;1.000\n")
    with pytest.raises(ValueError, match=r"whole number .* not '1\.000'"):
        parse_candidates(read_candidates(tmp_path / "table"), False)


def test_qualities_may_start_like_a_header_or_be_empty(saved):
    fastq = read_sequences(saved("@a x\nACG\n+\n@I#\n@empty\n\n+\n\n@b\nT\n+\n5\n"))
    assert list(fastq.items()) == [("a", "ACG"), ("empty", ""), ("b", "T")]


ONE, TWO = "ACGT" * 10, "GGTCA" * 9


@pytest.mark.parametrize(
    "content",
    [
        f'"","{ONE}","{TWO}"\n"s1",5,0\n"s2",1e+05,7\n',
        f'"{ONE}" "{TWO}"\n"s1" 5 0\n"s2" 1e+05 7\n',
        f"{ONE}\t{TWO}\ns1\t5\t0\ns2\t100000\t7\n",
        f"\ufeffMy run\r\nSample;{ONE};{TWO}\r\ns1;5;0\r\n;;\r\ns2;100000;7\r\n",
        f"s1,Feature ID,s2,Total,Notes\n5,{ONE},100000,100005,x\n0,{TWO},7,7,\n5,Total,100007,100012,\n",
        f"s1\ts2\n{ONE}\t5\t100000\n{TWO}\t0\t7\n",
        f"# Constructed from biom file\n#OTU ID\ts1\ts2\ttaxonomy\n{ONE}\t5.0\t100000.0\tA; b\n{TWO}\t0.0\t7.0\t\n",
        biom.Table(np.array([[5, 1e5], [0, 7]]), [ONE, TWO], ["s1", "s2"]).to_json("a test"),
    ],
    ids=range(8),
)
def test_tables_whose_features_are_sequences(saved, content):
    assert list(read_sequences(saved(content)).items()) == [(ONE, ONE), (TWO, TWO)]
    assert read_samples(saved(content)) == biom.Table(np.array([[5, 1e5], [0, 7]]), [ONE, TWO], ["s1", "s2"])


@pytest.mark.parametrize("count", ["1.234", "1,234", "NA", "-1", ""])
def test_a_count_that_is_not_plain_is_refused(saved, count):
    with pytest.raises(ValueError, match=r"Line 3 .* plain count"):
        read_samples(saved(f"id\ts1\na\t1\nb\t{count}\n"))


def test_a_sample_called_number_one_is_no_comment(saved):
    table = read_samples(saved(f"Sample,{ONE},{TWO}\n#q2:types,numeric,numeric\n#1,5,0\n# again, in May\n#2,1,7\n"))
    assert (table.ids().tolist(), table.sum("sample").tolist()) == (["#1", "#2"], [5, 8])


def test_a_header_below_other_titles_is_not_passed_over_as_a_comment(saved):
    with pytest.raises(ValueError, match=r"Line 2 .* '#OTU ID'.* remove the lines above it"):
        read_samples(saved(f"Details\tValues\t\n#OTU ID\ts1\ts2\n{ONE}\t2\t6\n"))


def test_no_break_spaces_are_spaces(saved):
    assert dict(read_taxonomy(saved("a\tg__Gadus;\xa0s__Gadus\xa0ogac\n"))) == {"a": "g__Gadus; s__Gadus ogac"}


def test_a_gzip_file_that_ends_like_a_zip_is_read(saved):
    content = gzip.compress(FASTA.encode(), mtime=0)
    name = b"PK\x05\x06" + b"\1" * 18  # the mark of a zip's last record, in the gzip header's optional file name
    path = saved(content[:3] + b"\x08" + content[4:10] + name + b"\0" + content[10:])
    assert zipfile.is_zipfile(path) or sys.version_info >= (3, 14)  # Later Pythons look further than the mark.
    assert dict(read_sequences(path).items()) == {"007": "ACGTAC", "NA": "GGTT"}


def test_a_table_with_semicolons_may_have_spaces_in_its_sample_names(saved):
    table = read_samples(saved(f";{'AC' * 20};{'GT' * 20}\ngut A;0;3\ngut B;5;1\nsoil C;2;2\n"))
    assert (table.ids().tolist(), table.sum("sample").tolist()) == (["gut A", "gut B", "soil C"], [3, 6, 4])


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


def test_an_odd_record_does_not_make_the_file_be_read_again(saved):
    path = saved("@a\nACGT\n+\nIIII\n@é\nAC \n+\nII\n@c\nGG\n+\nII\n")
    batches = record_batches(read_sequences(path), 9)
    first_ids, _ = next(batches)
    path.unlink()
    assert [list(first_ids), *(list(ids) for ids, _ in batches)] == [["a"], ["é", "c"]]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_failed_write_names_its_own_file(tmp_path):
    def write_both():
        with atomic_outputs() as open_output:
            full = open_output("/dev/full")
            open_output(tmp_path / "report")
            full.write(bytes(1 << 20))

    with pytest.raises(OSError, match="/dev/full"):
        write_both()
    assert not list(tmp_path.iterdir())
