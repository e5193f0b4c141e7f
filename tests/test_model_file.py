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
from q2_taxoclass.io.model.file import read_model, write_model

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


def test_every_kind_has_a_stored_model(method):
    assert list(STORED.glob(f"*/{method}*.taxoclass"))


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.taxoclass")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_models_of_earlier_releases_give_the_same_calls(path):
    calls = classify(read_sequences(STORED / "reads.fasta"), load_model(path))
    expected = pd.read_csv(path.with_suffix(".tsv"), sep="\t", index_col=0)
    if "converted" in path.stem:  # Its first screen refused real reads that the stock action names.
        calls, expected = (table[expected["Strand"] != "unknown"] for table in (calls, expected))
    if path.parent.name != "format-3" and path.stem.startswith("neighbors"):  # It is fitted again, and says more.
        pairs = zip(calls["Taxon"], expected["Taxon"], strict=True)
        assert all(new.startswith(old) or old.startswith(new) for new, old in pairs)
        calls, expected = calls[["Strand"]], expected[["Strand"]]
    pd.testing.assert_frame_equal(
        calls[expected.columns], expected.fillna(dict.fromkeys(["Reason", "Candidates"], "")), atol=1e-4
    )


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


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_a_flipped_bit_anywhere_gives_the_same_model_or_one_error(folder):
    content = (STORED / folder / "naive-bayes.taxoclass").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        starts = [member.header_offset for member in archive.infolist()]
        places = [*(start + i for start in starts for i in range(0, 200, 3)), *range(archive.start_dir, len(content))]

    def rewritten(content):
        write_model(read_model(io.BytesIO(content), "The model"), file := io.BytesIO())
        return file.getvalue()

    whole, messages = rewritten(content), set()
    for place in places:
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        try:
            assert rewritten(damaged) == whole
        except ValueError as error:
            messages.add(str(error)[:33])
    assert messages == {"The model is truncated or damaged"}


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
