import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fitted

from q2_taxoclass import NeighborsClassifier, classify, load_model, read_sequences, save_model
from q2_taxoclass.core.sequences import Sequences, decode
from q2_taxoclass.io.model.file import FORMAT_VERSION, read_model, write_model

STORED = Path(__file__).parent / "stored_models"


@pytest.fixture
def model_file(tmp_path):
    save_model(fitted("naive-bayes"), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | changes).items():
            archive.writestr(name, content)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def stored_calls(path):
    calls = pd.read_csv(path, sep="\t", index_col=0, dtype={"Reason": str, "Candidates": str})
    return calls.fillna({"Reason": "", "Candidates": ""})


def assert_same_calls(calls, expected, atol=1e-4):
    """Later releases may add columns."""
    pd.testing.assert_frame_equal(calls.loc[expected.index, expected.columns], expected, atol=atol)


def test_every_kind_has_a_stored_model(method):
    assert list(STORED.glob(f"*/{method}*.taxoclass"))


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.taxoclass")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_models_of_earlier_releases_give_the_same_calls(path):
    calls = classify(read_sequences(STORED / "reads.fasta"), load_model(path))
    expected = stored_calls(path.with_suffix(".tsv"))
    if "converted" in path.stem:  # Its first screen refused real reads that the stock action names.
        expected = expected[expected["Strand"] != "unknown"]
    changed = STORED / "changed" / f"{path.parent.name}-{path.stem}.tsv"
    if changed.exists():
        assert_same_calls(calls, expected[["Strand"]])
        assert_same_calls(calls, stored_calls(changed), atol=0.01)  # Processors round a new fit differently.
    else:
        assert_same_calls(calls, expected)


def test_a_neighbors_model_of_format_3_keeps_its_weights_and_its_calls_without_them():
    path = STORED / "format-3/neighbors.taxoclass"
    classifier = load_model(path)
    with np.load(path) as stored:
        np.testing.assert_array_equal(classifier.model.prior.listed, stored["prior/weights"])
    classifier.model.prior = None
    calls = classify(read_sequences(STORED / "reads.fasta"), classifier)
    assert_same_calls(calls, stored_calls(STORED / "neighbors-3-unweighted.tsv"))


def test_a_neighbors_model_of_format_1_opens_whole():
    path = STORED / "format-1/neighbors.taxoclass"
    with np.load(path) as stored:
        header, arrays = json.loads(stored["header.json"]), dict(stored)
    distinct = Sequences(arrays["classifier/bases"], arrays["classifier/offsets"])
    members = np.arange(len(distinct)).repeat(arrays["classifier/copies"])
    weights = dict(zip(header["taxa"], arrays["prior/weights"], strict=True)) if "prior/weights" in arrays else None
    labels = np.array(header["taxa"])[arrays["classifier/taxa"][members]]
    fresh = NeighborsClassifier(class_weight=weights).fit(list(map(decode, distinct.take(members))), labels)
    reads, opened = read_sequences(STORED / "reads.fasta"), load_model(path)
    pd.testing.assert_frame_equal(classify(reads, opened), classify(reads, fresh))
    assert opened.model.summary == header["summary"]


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_model_is_refused(model_file, kept):
    content = model_file.read_bytes()
    model_file.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(ValueError, match="truncated"):
        load_model(model_file)


def written(classifier):
    file = io.BytesIO()
    write_model(classifier, file)
    return file.getvalue()


def flipped(content, place, bit):
    damaged = bytearray(content)
    damaged[place] ^= 1 << bit
    return damaged


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_flipped_bit_anywhere_gives_the_same_model_or_one_error(version):
    if version == FORMAT_VERSION:
        content = written(load_model(STORED / "format-3/naive-bayes.taxoclass"))
    else:
        content = (STORED / f"format-{version}/naive-bayes.taxoclass").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        in_members = [member.header_offset + i for member in archive.infolist() for i in range(0, 200, 7)]
        in_directory = range(archive.start_dir, len(content), 3)

    whole = written(read_model(io.BytesIO(content), "The model"))
    messages = set()
    for place in [*in_members, *in_directory]:
        try:
            assert written(read_model(io.BytesIO(flipped(content, place, place % 8)), "The model")) == whole
        except ValueError as error:
            messages.add(str(error)[:33])
    assert messages == {"The model is truncated or damaged"}


@pytest.mark.parametrize("bit", range(8))
def test_a_flipped_bit_in_the_directory_of_a_file_gives_the_same_model_or_says_that_it_is_damaged(bit, tmp_path):
    """A file's directory is read once more, to see whether it is an artifact."""
    content = (STORED / "format-3/naive-bayes.taxoclass").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        first_entry = range(archive.start_dir, archive.start_dir + 57)
    end_record = range(len(content) - 22, len(content))
    path = tmp_path / "model"

    whole = written(read_model(io.BytesIO(content), "The model"))
    messages = []
    for place in [*first_entry, *end_record]:
        path.write_bytes(flipped(content, place, bit))
        try:
            assert written(load_model(path)) == whole
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(f"{path} is truncated or damaged") for message in messages)


def test_a_loaded_model_is_aligned_and_outlives_its_file(tmp_path):
    save_model(fitted("neighbors"), tmp_path / "model")
    loaded, reads = load_model(tmp_path / "model"), read_sequences(STORED / "reads.fasta")
    (tmp_path / "model").write_bytes(b"")
    assert {(one.flags.owndata, one.ctypes.data % 64) for one in loaded.model.arrays.values()} == {(False, 0)}
    pd.testing.assert_frame_equal(classify(reads, loaded), classify(reads, fitted("neighbors")))


@pytest.mark.parametrize("change", [{"format_version": 99}, {"method": "oracle"}])
def test_a_later_model_asks_for_an_upgrade(model_file, change):
    header = json.loads(zipfile.Path(model_file, "header.json").read_text())
    rewrite(model_file, {"header.json": json.dumps(header | change | {"written_by": "9.1"})})
    with pytest.raises(ValueError, match=r"later version, q2-taxoclass 9\.1"):
        load_model(model_file)


def test_arrays_that_would_send_a_kernel_out_of_bounds_are_refused(classifier, tmp_path):
    path = tmp_path / "model"
    arrays = {f"classifier/{name}.npy": array for name, array in classifier.model.arrays.items()}
    for name, array in (arrays | {"screen/kmers.npy": classifier.model.screen.kmers}).items():
        wrong = [np.zeros(len(array), np.complex64)]
        if (len(array) and array.dtype.kind == "i") or name.endswith(("kmers.npy", "buckets.npy")):
            wrong += [np.full_like(array, np.iinfo(array.dtype).max)]
        for replacement in wrong:
            save_model(classifier, path)
            rewrite(path, {name: npy(replacement)})
            with pytest.raises(ValueError, match="damaged"):
                load_model(path)


def test_a_model_cannot_ask_for_more_memory_than_its_size(model_file):
    huge = npy(np.zeros(1, np.float32)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")
    rewrite(model_file, {"classifier/counts.npy": huge})
    with pytest.raises(ValueError, match="counts"):
        load_model(model_file)
    rewrite(model_file, {"classifier/counts.npy": npy(np.zeros(10**7))}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="size of its contents"):
        load_model(model_file)


def test_a_pickled_array_is_refused(model_file):
    rewrite(model_file, {"classifier/counts.npy": npy(np.array([print]))})
    with pytest.raises(ValueError, match="damaged"):
        load_model(model_file)
