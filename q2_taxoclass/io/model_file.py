"""The model file: an uncompressed zip of one JSON header and plain arrays. docs/model-format.md specifies it."""

import json
import sys
import zipfile
from typing import IO, Any

import numpy as np

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.core.arrays import Arrays, check_array, require
from q2_taxoclass.core.pooled_screen import PooledScreen
from q2_taxoclass.core.screen import Screen
from q2_taxoclass.core.taxonomy import Taxonomy

FORMAT = "q2-taxoclass model"
FORMAT_VERSION = 1
HEADER = "header.json"
MAGIC = b"PK\x03\x04"


class LaterModel(ValueError):
    """The file is sound, but this release cannot use it."""


def write_model(classifier: Classifier, file: IO[bytes]) -> None:
    """Write a fitted classifier. The same model always gives the same bytes."""
    model = classifier.model
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": q2_taxoclass.__version__,
        "method": classifier.method,
        "settings": model.settings,
        "summary": model.summary,
        "separator": model.taxonomy.separator,
        "taxa": model.taxonomy.taxa,
    }
    sections = {
        "screen": model.screen.arrays,
        "prior": {} if model.weights is None else {"weights": model.weights},
        "classifier": model.arrays,
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, indent=0))
        for section, arrays in sections.items():
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{section}/{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_model(file: IO[bytes], name: object) -> Classifier:
    """Read and check a model. `name` is what to call the file in a message."""
    try:
        with zipfile.ZipFile(file) as archive:
            # Stored members that do not overlap cannot make us allocate more than the file's own size.
            size = sum(member.file_size for member in archive.infolist())
            require(size <= file.seek(0, 2), "the size of its contents")
            header = json.loads(archive.read(HEADER))
            require(header["format"] == FORMAT, "format")
            if header["format_version"] > FORMAT_VERSION or header["method"] not in CLASSIFIERS:
                raise LaterModel(
                    f"{name} was written by a later version, q2-taxoclass {header['written_by']} (model format "
                    f"{header['format_version']}). This is {q2_taxoclass.__version__}; upgrade to use the model."
                )
            screen, prior, arrays = (_read_arrays(archive, section) for section in ("screen", "prior", "classifier"))
        return CLASSIFIERS[header["method"]].from_model(_model(header, screen, prior, arrays))
    except LaterModel:
        raise
    except (zipfile.BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is truncated or damaged, or is not a q2-taxoclass model ({error}). Copy it again, or refit it."
        ) from None


def _read_arrays(archive: zipfile.ZipFile, section: str) -> Arrays:
    arrays = {}
    for member in archive.infolist():
        if member.filename.startswith(f"{section}/"):
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                require(np.prod(shape, dtype=float) * dtype.itemsize == member.file_size - file.tell(), member.filename)
                file.seek(0)
                array = np.lib.format.read_array(file, allow_pickle=False)
            arrays[member.filename.removeprefix(f"{section}/").removesuffix(".npy")] = array
    return arrays


def _model(header: dict[str, Any], screen: Arrays, prior: Arrays, arrays: Arrays) -> Model:
    taxa = header["taxa"]
    require(header["separator"] in (";", "; "), "separator")
    require(isinstance(taxa, list) and all(isinstance(taxon, str) and taxon for taxon in taxa), "taxa")
    weights = check_array(prior, "weights", np.float64, len(taxa), low=sys.float_info.min) if prior else None
    taxonomy = Taxonomy(taxa, header["separator"])
    kind = PooledScreen if "log_odds" in screen else Screen
    return Model(header["settings"], taxonomy, kind.from_arrays(screen), weights, arrays, dict(header["summary"]))
