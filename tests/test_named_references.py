"""References by name, and in archives. Every download is from the test's own server, on the loopback address."""

import fcntl
import gzip
import hashlib
import http.server
import io
import socket
import tarfile
import threading
import zipfile

import pytest
from click.testing import CliRunner
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, fasta, fitted

from q2_taxoclass import NaiveBayesClassifier, classify, read_reference, read_taxonomy
from q2_taxoclass.cli import main
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import Taxonomy, label_key
from q2_taxoclass.data.catalogue import CATALOGUE, ENTRIES, SHIPPED_NAME
from q2_taxoclass.data.outgroups import Origin, read_outgroups
from q2_taxoclass.io import named_models
from q2_taxoclass.io.named_models import open_classifier
from q2_taxoclass.io.references import get_reference

BASE_FASTA = fasta({f"{name} {BASE_TAXONOMY[name]}": bases for name, bases in BASE_REFERENCE.items()})
BASE_TABLE = "".join(f"{name}\t{label}\n" for name, label in BASE_TAXONOMY.items())
BASE_GZIP = gzip.compress(BASE_FASTA.encode())
ANY = "greengenes2-2024.09"  # It is one file, and has no checksum.


def file_name(download):
    return download.address.rpartition("/")[2]


def tar_of(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def zip_of(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path[1:])
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        if self.server.claimed_length:
            self.send_header("Content-Length", str(self.server.claimed_length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def point_catalogue_at(port, monkeypatch):
    def local(download):
        return download and download._replace(address=f"http://127.0.0.1:{port}/{file_name(download)}", checksum=None)

    for entry in ENTRIES:
        moved = entry._replace(sequences=tuple(map(local, entry.sequences)), taxonomy=local(entry.taxonomy))
        monkeypatch.setitem(CATALOGUE, entry.name, moved)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Our own server, to which every address of the catalogue is turned, and an empty cache."""
    monkeypatch.setenv("TAXOCLASS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {file_name(CATALOGUE[ANY].sequences[0]): BASE_GZIP}
        server.requests = []
        server.claimed_length = None
        point_catalogue_at(server.server_port, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.002]).start()
        yield server
        server.shutdown()


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_shipped_reference_has_what_16s_primers_amplify(server):
    sequences, lineages = read_reference(SHIPPED_NAME)
    bases_of = dict(sequences.items())
    assert bases_of.keys() == lineages.keys()
    assert lineages.reference_name == SHIPPED_NAME
    assert not server.requests
    domains = ["d__Bacteria;", "d__Archaea;", "d__Chloroplast;", "d__Mitochondria;"]
    for name, origin, bases in zip(*read_outgroups(), strict=True):
        assert lineages[name].startswith(domains[origin])
        assert bases_of[name] == bases
    assert set(read_outgroups().origins) == set(Origin)
    assert {"human_12S", "mouse_12S"} <= lineages.keys()


GTDB = "RS_GCF_{0}.1 d__{1};p__P;c__C;o__O;f__F;g__Gus;s__Gus {2} [locus_tag=NZ_{0}.1] [location=4..15] [ssu_len=12]"
UNITE = "Gus_{0}|AB{1}|SH{1}.10FU|refs|k__Fungi;p__P;c__C;o__O;f__F;g__Gus;s__Gus_{0}"
MIDORI = "AB{1}.1.<1.>9\tk__Eukaryota_2759;p__P_1;c__C_2;o__order_F_3;f__F_3;g__Gus_4;s__Gus {0}_{1}\n"
UNITE_FASTA = fasta({UNITE.format("alba", 1): "ACGT", UNITE.format("simoënsis", 2): "ACGA"})
UNITE_FILES = [{"sh_general_release_dynamic.fasta": UNITE_FASTA, "sh_general_release_dynamic_dev.fasta": ""}]
MIDORI_FILES = [">AB1.1.<1.>9\nACGT\n>AB2.1.<1.>9\nACGA\n", MIDORI.format("alba", 1) + MIDORI.format("nigra", 2)]
LINEAGE = "Bacillota;Bacilli;Bacillales;Bacillaceae;Bacillus"
# The files of each download as its publisher writes them, and the lineage that the first record must get
PUBLISHED = {
    "silva-138.2": (
        [f">Bacteria;{LINEAGE};alba;\nACGT\n>Eukaryota;\nACGA\n"],
        "d__Bacteria; p__Bacillota; c__Bacilli; o__Bacillales; f__Bacillaceae; g__Bacillus; s__alba",
    ),
    "greengenes2-2024.09": (
        [">d__Bacteria;p__P_A_1;c__C;o__O;f__F;g__Gus_A_2;s__alba;\nACGT\n>d__Bacteria;p__Q;\nACGA\n"],
        "d__Bacteria; p__P_A_1; c__C; o__O; f__F; g__Gus_A_2; s__alba",
    ),
    "gtdb-226": (
        [f">{GTDB.format(1, 'Bacteria', 'alba')}\nACGT\n", f">{GTDB.format(2, 'Archaea', 'nigra')}\nACGA\n"],
        "d__Bacteria; p__P; c__C; o__O; f__F; g__Gus; s__Gus alba",
    ),
    "rdp-19": (
        [f">Bacteria;{LINEAGE};alba;\nacgu\n>Bacteria;{LINEAGE};\nacga\n"],
        "Bacteria; Bacillota; Bacilli; Bacillales; Bacillaceae; Bacillus; alba",
    ),
    "unite-fungi-10.0": (UNITE_FILES, "k__Fungi; p__P; c__C; o__O; f__F; g__Gus; s__Gus_alba"),
    "unite-eukaryotes-10.0": (UNITE_FILES, "k__Fungi; p__P; c__C; o__O; f__F; g__Gus; s__Gus_alba"),
    "pr2-5.1.0": (
        [">Eukaryota;TSAR;D;S;C;O;F;Gus;Gus_alba;\nACGT\n>Eukaryota:plas;A:plas;B;B_X;C;O;F;Hus;Hus_sp.;\nACGA\n"],
        "d__Eukaryota; supergroup__TSAR; division__D; subdivision__S; c__C; o__O; f__F; g__Gus; s__Gus_alba",
    ),
    "midori2-coi-264": (
        MIDORI_FILES,
        "k__Eukaryota_2759; p__P_1; c__C_2; o__order_F_3; f__F_3; g__Gus_4; s__Gus alba_1",
    ),
    "midori2-12s-264": (
        MIDORI_FILES,
        "k__Eukaryota_2759; p__P_1; c__C_2; o__order_F_3; f__F_3; g__Gus_4; s__Gus alba_1",
    ),
}


@pytest.mark.parametrize("name", [entry.name for entry in ENTRIES if entry.sequences])
def test_each_download_is_read_in_its_publishers_format(server, name):
    contents, lineage = PUBLISHED[name]
    downloads = filter(None, [*CATALOGUE[name].sequences, CATALOGUE[name].taxonomy])
    for download, content in zip(downloads, contents, strict=True):
        body = tar_of(content) if isinstance(content, dict) else gzip.compress(content.encode())
        server.files[file_name(download)] = body
    sequences, lineages = read_reference(*get_reference(name, "new/folder"))
    records = dict(sequences.items())
    assert list(records.values()) == ["ACGT", "ACGA"]
    assert list(records) == list(lineages)
    assert next(iter(lineages.values())) == lineage
    taxonomy, taxa = Taxonomy.from_labels(list(lineages.values()))
    assert taxonomy.ranks[taxa[0]] == Rank.SPECIES


@pytest.mark.parametrize(
    ("body", "claimed_length", "message"),
    [
        (None, None, "answered '404 Not Found'"),
        (b"<!DOCTYPE html><title>Please log in</title>", None, "error page .*DOCTYPE"),
        (b"", None, "something else"),
        (BASE_GZIP[:5000], len(BASE_GZIP), "cut off"),
        (BASE_GZIP[:5000], None, "cut off"),
    ],
    ids=["404", "error page", "nothing", "cut", "cut without a length"],
)
def test_a_failed_download_says_why_and_leaves_nothing(server, tmp_path, body, claimed_length, message):
    (name,) = server.files
    server.files[name] = body
    server.claimed_length = claimed_length
    with pytest.raises(ValueError, match=f"{ANY} could not be downloaded from http://127.*{message}"):
        get_reference(ANY)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [f"{ANY}.lock"]

    server.files[name] = BASE_GZIP
    server.claimed_length = None
    assert len(read_reference(ANY)[1]) == len(BASE_TAXONOMY)


def test_without_a_network_only_what_was_downloaded_before_works(monkeypatch):
    read_reference(ANY)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_catalogue_at(closed.getsockname()[1], monkeypatch)
        assert run("get-reference", ANY).exit_code == 0
        result = run("get-reference", "rdp-19")
    assert result.exit_code == 1
    assert "could not be reached" in result.output
    assert "refseq-16s needs no download" in result.output


def test_a_published_checksum_is_compared(monkeypatch):
    def expect(content):
        download = CATALOGUE[ANY].sequences[0]._replace(checksum=f"md5:{hashlib.md5(content).hexdigest()}")
        monkeypatch.setitem(CATALOGUE, ANY, CATALOGUE[ANY]._replace(sequences=(download,)))

    expect(b"another release")
    with pytest.raises(ValueError, match="published checksum"):
        read_reference(ANY)
    expect(BASE_GZIP)
    assert read_reference(ANY)[1] == BASE_TAXONOMY


def test_the_names_are_listed_and_a_near_one_is_suggested():
    assert [line.split()[0] for line in run("get-reference").stdout.splitlines()[1:]] == list(CATALOGUE)
    assert "Did you mean silva-138.2?" in run("get-reference", "SILVA").output
    assert "Did you mean refseq-16s?" in run("fit", "neighbors", "refseq_16S", "-o", "model").output


def test_a_file_comes_before_a_name_and_a_folder_does_not(server, tmp_path):
    (tmp_path / ANY).write_text(">a Bacteria;Bacillota\nACGT\n")
    assert read_reference(ANY)[1] == {"a": "Bacteria;Bacillota"}
    assert not server.requests
    (tmp_path / ANY).unlink()
    (tmp_path / ANY).mkdir()
    assert read_reference(ANY)[1] == BASE_TAXONOMY


def test_a_model_records_the_name_even_through_the_written_files():
    files = get_reference(ANY)
    for reference in [ANY], files:
        assert NaiveBayesClassifier().fit(*read_reference(*reference)).model.summary["reference"] == ANY
    with open(files.taxonomy, "a") as table:
        table.write("mine\tk__Bacteria; p__Mine\t\n")
    assert read_taxonomy(files.taxonomy).reference_name is None


def test_amplicons_of_a_named_reference_keep_their_lineages():
    result = run("-q", "extract-reads", ANY, "--f-primer", "TGGGYDTAAAGNG", "--r-primer", "CCNTTYGCTMCCC", "-o", "cut")
    assert result.exit_code == 0
    assert read_reference("cut")[1].items() <= BASE_TAXONOMY.items()


@pytest.fixture
def fits(monkeypatch):
    """A list that gains an item for each fit, which is the shared one of the same reference, to save time."""
    fits = []
    monkeypatch.setattr(named_models, "_fit", lambda *arguments: fits.append(arguments) or fitted("neighbors"))
    return fits


def test_a_named_model_is_neighbors_with_its_defaults(server):
    expected = classify(BASE_READS, fitted("neighbors"))
    first = open_classifier(ANY)
    cached = open_classifier(ANY)
    assert classify(BASE_READS, first).equals(expected)
    assert classify(BASE_READS, cached).equals(expected)
    assert cached.model.summary["reference"] == ANY
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "command",
    [
        f"classify {ANY} reads.fasta",
        f"estimate-abundance {ANY} reads.fasta",
        f"convert {ANY}",
        f"summarize {ANY}",
    ],
)
def test_the_commands_take_a_name_as_a_model(fits, tmp_path, command):
    (tmp_path / "reads.fasta").write_text(fasta(dict(list(BASE_READS.items())[:3])))
    assert run(*command.split(), "-o", "output").exit_code == 0
    assert len(fits) == 1


def test_a_model_is_fitted_again_only_if_it_is_damaged_or_of_another_release(fits, tmp_path, monkeypatch):
    open_classifier(ANY)
    open_classifier(ANY)
    assert len(fits) == 1
    (model,) = tmp_path.rglob("*.taxoclass")
    model.write_bytes(model.read_bytes()[:1000])
    open_classifier(ANY)
    assert len(fits) == 2
    for release in "abcd":
        monkeypatch.setattr(named_models, "_code_digest", release.__str__)
        open_classifier(ANY)
    assert len(fits) == 6
    assert len(list(tmp_path.rglob("*.taxoclass"))) == named_models.MODELS_KEPT


def test_two_jobs_at_once_fit_once(fits, tmp_path, caplog):
    folder = tmp_path / "cache" / "models" / ANY
    folder.mkdir(parents=True)
    results = []
    jobs = [threading.Thread(target=lambda: results.append(open_classifier(ANY))) for _ in range(2)]
    with open(folder / "lock", "w") as lock, caplog.at_level("INFO"):
        fcntl.flock(lock, fcntl.LOCK_EX)  # Both jobs must find the cache empty.
        for job in jobs:
            job.start()
        while caplog.text.count("Waiting for another job") < 2 and all(job.is_alive() for job in jobs):
            jobs[0].join(0.01)
    for job in jobs:
        job.join()
    assert len(results) == 2
    assert len(fits) == 1


@pytest.mark.parametrize("folder", ["a-file/cache", "~a-user-without-a-home/cache"])
def test_a_cache_that_cannot_be_written_costs_only_time(fits, folder, tmp_path, monkeypatch, caplog):
    (tmp_path / "a-file").write_text("Unlike a folder's permissions, this stops root too.")
    monkeypatch.setenv("TAXOCLASS_CACHE", folder)
    assert read_reference(ANY)[1] == BASE_TAXONOMY
    assert open_classifier(ANY) is fitted("neighbors")
    assert caplog.text.count("TAXOCLASS_CACHE") == 2


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    "files",
    [
        {
            "release/sh.fasta": BASE_FASTA,
            "release/sh_dev.fasta": ">x\nA\n",
            "README.txt": "",
            "__MACOSX/._sh.fasta": "",
        },
        {"./species_taxid.fasta": fasta(BASE_REFERENCE), "./taxonomy.tsv": BASE_TABLE},
        {"../set.fasta": fasta(BASE_REFERENCE), "/set.tax": BASE_TABLE},
    ],
    ids=["UNITE", "Emu", "paths that lead outside"],
)
def test_an_archive_with_one_reference_is_read(tmp_path, pack, files):
    (tmp_path / "archive").write_bytes(pack(files))
    sequences, lineages = read_reference(tmp_path / "archive")
    assert dict(sequences.items()) == BASE_REFERENCE
    assert list(map(label_key, lineages.values())) == list(map(label_key, BASE_TAXONOMY.values()))


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    ("files", "n_bytes", "message"),
    [
        ({"97.fasta": BASE_FASTA, "99.fasta": BASE_FASTA}, None, r"more than one reference in it \(97.fasta, 99.fasta"),
        ({"paper.pdf": ""}, None, r"archive with no FASTA file in it \(paper.pdf\). Unpack"),
        ({"genes.fa": fasta(BASE_REFERENCE)}, None, "headers of .*archive/genes.fa hold no lineages"),
        ({"genes.fa": BASE_FASTA}, 3000, "truncated or damaged"),
    ],
    ids=["two", "none", "no lineages", "cut"],
)
def test_any_other_archive_is_named_as_one(tmp_path, pack, files, n_bytes, message):
    (tmp_path / "archive").write_bytes(pack(files)[:n_bytes])
    with pytest.raises(ValueError, match=message):
        read_reference(tmp_path / "archive")
