import os
import re
import sys

import numpy as np
import pytest
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    HAS_GENSIM,
    case_file,
    estimator,
    fitted,
    pack,
    random_reads,
    run,
)
from pandas.testing import assert_frame_equal

from q2_taxoclass import classify, load_model, save_model
from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.classifiers.neural import backend, devices
from q2_taxoclass.classifiers.neural.augmentation import augment
from q2_taxoclass.classifiers.neural.devices import Device
from q2_taxoclass.classifiers.neural.encoders import HASH_BUCKETS, Encoder, base_codes
from q2_taxoclass.reports.classifier import classifier_page

# Six unrelated taxa, short enough for a recurrent network to learn in seconds.
TINY = random_reads(6, 48) * 4
LABELS = [f"A;B{i // 2};c{i}" for i in range(6)] * 4
QUICK = {"filters": 16, "kernel_size": 5, "epochs": 80, "learning_rate": 0.01}
NETWORKS = [
    (method, {"architecture": name}) for method in ("cnn", "recurrent") for name in CLASSIFIERS[method].architectures
] + [("cnn", {"encoding": "hashed-kmer"})]
if HAS_GENSIM:
    NETWORKS.append(("cnn", {"architecture": "two-layer", "encoding": "word2vec"}))


def tiny(method="cnn", **settings):
    return estimator(method, **QUICK | ({"units": 16} if method == "recurrent" else {}) | settings)


@pytest.mark.parametrize(("method", "settings"), NETWORKS, ids=["-".join(one.values()) for _, one in NETWORKS])
def test_every_network_learns_and_survives_saving(method, settings, tmp_path):
    network = tiny(method, **settings).fit(TINY, LABELS)
    calls = classify(TINY, network, details=True)
    assert calls["Taxon"].tolist() == LABELS
    save_model(network, tmp_path / "model")
    assert_frame_equal(classify(TINY, load_model(tmp_path / "model"), details=True), calls, check_exact=True)


@pytest.mark.parametrize(("hashed", "look_ups"), [(False, True), (True, True), (False, False)])
def test_look_ups_give_the_outputs_and_the_gradients_of_a_plain_convolution(hashed, look_ups):
    keras = backend.import_extra("keras")
    from q2_taxoclass.classifiers.neural.layers import PooledConvolution, Vectors

    rng = np.random.default_rng(0)
    table = np.eye(HASH_BUCKETS + 1, dtype=np.float32)[:, 1:] if hashed else rng.standard_normal((99, 12), np.float32)
    codes, targets = rng.integers(len(table), size=(8, 30), dtype=np.int32), rng.standard_normal((8, 5), np.float32)
    initializer = keras.initializers.RandomNormal(0, 1, seed=0)
    layer = PooledConvolution(Vectors(None if hashed else table), 5, 3, initializer, look_ups)
    fast = keras.Sequential([keras.Input((30,), dtype="int32"), layer])
    plain = keras.Sequential(
        [keras.Input((30, table.shape[1])), keras.layers.Conv1D(5, 3), keras.layers.GlobalMaxPooling1D()]
    )
    plain.set_weights(fast.get_weights())
    for network, inputs in (fast, codes), (plain, table[codes]):
        network.compile(keras.optimizers.SGD(0.1), "mse")
        network.train_on_batch(inputs, targets)
    for mine, theirs in zip(fast.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-5)
    layer.freeze()
    np.testing.assert_allclose(fast.predict_on_batch(codes), plain.predict_on_batch(table[codes]), atol=1e-4)


def test_one_hot_spreads_an_ambiguity_code_over_its_bases():
    encoder = Encoder("one-hot", 7, 5, {})
    vectors = encoder.table[encoder.encode(pack(["ATRN"]))[0]]
    assert vectors.tolist() == [[1, 0, 0, 0], [0, 0, 0, 1], [0.5, 0, 0.5, 0], [0.25] * 4, [0] * 4]


@pytest.mark.parametrize("method", ["cnn", "recurrent"])
def test_primers_and_longer_reads_do_not_shift_what_a_network_sees(method):
    known = [read for name, read in BASE_READS.items() if name.startswith("known_")]
    flanked = ["GTGCCAGCAGCCGCGGTAA" + read + "ATTAGATACCCTGGTAGTCC" for read in known]
    assert (fitted(method).predict(flanked) == fitted(method).predict(known)).mean() > 0.95


def test_reads_too_short_for_the_network_are_refused_with_the_cause():
    reads = list(BASE_READS.values())
    with pytest.raises(ValueError, match=r"too short for the network.*read_length"):
        classify([read[:100] for read in reads], fitted("cnn"))
    calls = classify([reads[0][:100], *reads], fitted("cnn"), details=True)
    assert calls.loc[0, ["Taxon", "Reason"]].tolist() == ["Unassigned", "too short for the network"]


def test_a_rank_is_trained_with_species_weights():
    weights = dict.fromkeys(BASE_TAXONOMY.values(), 1)
    network = tiny(rank="family", epochs=1, encoding="one-hot", class_weight=weights).fit(BASE_REFERENCE, BASE_TAXONOMY)
    assert set(network.classes_) == {label.rsplit(";", 2)[0] for label in weights}
    (repair,) = network.model.summary["repairs"]
    assert repair.startswith("Matched 60 names of the class weights (100.0% of the weight) to a broader taxon")


def test_weights_in_the_loss_decide_between_twins():
    weights = dict.fromkeys(LABELS, 1) | {"A;twin": 9}
    network = tiny(encoding="one-hot", weighting="training", class_weight=weights, sharpness=1, epochs=200)
    network.fit(TINY + TINY[:1] * 4, LABELS + ["A;twin"] * 4)
    assert network.predict_proba(TINY[:1])[0, [0, -1]] == pytest.approx([0.1, 0.9], abs=0.03)


def test_training_stops_early_and_the_summary_shows_its_curves():
    noise = np.random.default_rng(0).permutation(LABELS)
    network = tiny(encoding="one-hot", validation_split=0.4, patience=2).fit(random_reads(24, 48), noise)
    losses = [epoch["validation_loss"] for epoch in network.model.summary["history"]]
    assert len(losses) == np.argmin(losses) + 3 < QUICK["epochs"]
    assert f"{len(losses)} epochs took" in classifier_page(network)


def test_augmentation_substitutes_and_shifts_by_the_shares_asked_for():
    rng = np.random.default_rng(0)
    bases = base_codes(pack(random_reads(1, 100) * 500), 100)
    mutated = augment(bases, 0, 0.1, rng)
    assert (mutated != bases).mean() == pytest.approx(0.1, abs=0.01)
    assert set(mutated.ravel()) == set(bases.ravel())
    padded = bytes(5) + bases[0].tobytes() + bytes(5)
    assert {row.tobytes() for row in augment(bases, 0.05, 0, rng)} == {padded[i : i + 100] for i in range(11)}


def test_batches_too_small_to_normalize_are_refused():
    with pytest.raises(ValueError, match=r"batch_size is 1.*normalization to 'off'"):
        tiny(architecture="two-layer", batch_size=1).fit(TINY, LABELS)


def test_training_that_diverges_names_the_learning_rate():
    with pytest.raises(ValueError, match="Lower learning_rate from 10"):
        tiny(architecture="deep", optimizer="sgd", activation="elu", learning_rate=10).fit(TINY, LABELS)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Give a function that makes up a machine: the backend's GPU, the script `nvidia-smi`, and a card's vendor."""

    def make(usable=None, nvidia_smi=None, vendor="0x8086"):
        monkeypatch.setattr(devices, "usable_gpu", lambda: usable)
        monkeypatch.setattr(devices, "PCI_DEVICES", tmp_path)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        (tmp_path / "card").mkdir()
        (tmp_path / "card/vendor").write_text(f"{vendor}\n")
        (tmp_path / "card/class").write_text("0x030200\n")
        if nvidia_smi:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)

    backend.import_extra("keras")
    return make


def test_a_gpu_trains_in_mixed_precision_and_classifies_in_full(machine):
    machine(usable="A100")
    for wanted in "auto", "gpu":
        assert devices.for_training(wanted) == Device("gpu", "the GPU (A100) with mixed precision", True)
        assert devices.for_classifying(wanted) == Device("gpu", "the GPU (A100)")
    assert devices.for_training("cpu") == devices.for_classifying("cpu") == devices.CPU


def test_without_a_gpu_only_training_that_asks_for_one_fails(machine, caplog):
    machine()
    assert devices.for_training("auto") == devices.for_classifying("gpu") == devices.CPU
    assert not caplog.records
    with pytest.raises(ValueError, match="has no NVIDIA GPU"):
        devices.for_training("gpu")


@pytest.mark.parametrize(
    ("nvidia_smi", "visible", "cause"),
    [
        (None, None, "driver does not answer"),
        ("echo Failed; exit 18", None, "driver does not answer"),
        ("echo 'A100, 550.54'", "", "CUDA_VISIBLE_DEVICES is set to '', which hides the A100"),
        ("echo 'A100, 550.54'", "0", r"did not load CUDA libraries.*pip install.*550\.54"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_reported_with_the_cause(machine, monkeypatch, caplog, nvidia_smi, visible, cause):
    machine(nvidia_smi=nvidia_smi, vendor=devices.NVIDIA_VENDOR)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    device = devices.for_training("auto")
    assert device.kind == "cpu"
    assert re.search(cause, device.description)
    assert re.search(cause, caplog.text)
    with pytest.raises(ValueError, match=cause):
        devices.for_training("gpu")


def test_an_lstm_on_the_cpu_never_uses_cudnn():
    backend.import_extra("keras")
    from q2_taxoclass.classifiers.neural.architectures import build_network

    settings = tiny("recurrent").checked().values
    network = build_network(settings, Encoder("one-hot", 7, 48, {}), np.ones(2), devices.CPU)
    assert [layer.use_cudnn for layer in network.layers if hasattr(layer, "use_cudnn")] == [False]


def test_a_network_trained_in_mixed_precision_classifies_in_full_precision(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "for_training", lambda _: Device("cpu", "a stand-in for a GPU", mixed_precision=True))
    save_model(tiny(architecture="multi-filter").fit(TINY, LABELS), tmp_path / "model")
    assert load_model(tmp_path / "model").predict(TINY).tolist() == LABELS


def test_running_out_of_memory_gives_the_advice():
    keras = backend.import_extra("keras")
    with pytest.raises(ValueError, match=r"CPU ran out of memory\. Use less"), devices.CPU.in_use("Use less."):
        keras.ops.convert_to_numpy(keras.ops.ones((2**29, 2**29)))


def fit_command(tmp_path, **options):
    reference = case_file("base", "reference.fasta"), case_file("base", "taxonomy.tsv")
    settings = "--epochs=2", "--filters=8", "--vector-size=8", "--device=cpu"
    return run("taxoclass", "fit", "cnn", *reference, *settings, "-o", tmp_path / "model", **options)


@pytest.mark.skipif(HAS_GENSIM, reason="gensim is installed")
def test_where_gensim_has_no_build_the_command_names_another_encoding(tmp_path):
    result = fit_command(tmp_path, check=False)
    assert result.returncode == 1
    assert "Set encoding to 'one-hot'" in result.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.skipif(not HAS_GENSIM, reason="the default network needs gensim")
def test_the_command_prints_progress_and_no_tensorflow_noise(tmp_path):
    lines = [line for line in fit_command(tmp_path).stderr.splitlines() if not line.startswith("Compiling")]
    assert [line.split(":")[0] for line in lines] == [
        "Training on the CPU",
        "Training Word2Vec",
        "Epoch 1/2",
        "Epoch 2/2",
    ]


def test_without_the_extra_the_command_says_what_to_install(tmp_path):
    (tmp_path / "keras.py").write_text("raise ImportError('No module named keras')")
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    result = fit_command(tmp_path, check=False, env={"PYTHONPATH": search_path})
    assert result.returncode == 1
    assert "pip install '.[neural]'" in result.stderr


def test_the_summary_of_a_network_of_genera_lists_the_genera_that_share_a_sequence():
    twins = {f"twin{i}": BASE_REFERENCE[name] for i, name in enumerate(list(BASE_REFERENCE)[-2:])}
    last = BASE_TAXONOMY[list(BASE_REFERENCE)[-1]]
    labels = BASE_TAXONOMY | {"twin0": f"{last}x", "twin1": last.replace("g__", "g__Twin")}
    network = tiny(rank="genus", epochs=1, encoding="one-hot").fit(BASE_REFERENCE | twins, labels)
    assert "2 named taxa have a reference sequence that is identical" in classifier_page(network)
