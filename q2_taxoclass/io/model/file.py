"""The model file: an uncompressed zip of one JSON header and plain arrays. See docs/methods/model-format.md."""

import json
import sys
import zipfile
from typing import IO, Any

import numpy as np

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model.archive import read_archive, write_archive
from q2_taxoclass.io.model.migrations import MIGRATIONS
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.locate.screen import Screen
from q2_taxoclass.runtime.arrays import Arrays, check_array, require
from q2_taxoclass.search.index import SEEDS, restore_seeds

FORMAT = "q2-taxoclass model"
FORMAT_VERSION = 4


class LaterModel(ValueError):
    """The file is sound, but this release cannot use it."""


def write_model(classifier: Classifier, file: IO[bytes], with_seeds: bool = True) -> None:
    """Write a fitted classifier. The same fitted model always gives the same bytes.

    The seeds are most of an index, and can be listed again from its sequences in less time than QIIME 2 takes to
    compress and unpack them.
    """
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
        "spelling": {"ending": model.taxonomy.ending, "written": model.taxonomy.written},
    }
    sections = {
        "taxonomy": model.taxonomy.arrays,
        "screen": model.screen.arrays,
        "prior": {} if model.weights is None else {"weights": model.weights},
        "classifier": {name: one for name, one in model.arrays.items() if with_seeds or name not in SEEDS},
    }
    arrays = {f"{section}/{name}": array for section in sections for name, array in sections[section].items()}
    write_archive(file, json.dumps(header, indent=0), arrays)


def read_model(file: IO[bytes], name: object) -> Classifier:
    """Read and check a model. `name` is what to call the file in a message."""
    try:
        text, arrays = read_archive(file)
        header = json.loads(text)
        require(header["format"] == FORMAT, "format")
        if header["format_version"] > FORMAT_VERSION or header["method"] not in CLASSIFIERS:
            raise LaterModel(
                f"{name} was written by a later version, q2-taxoclass {header['written_by']} (model format "
                f"{header['format_version']}). This is {q2_taxoclass.__version__}; upgrade to use the model."
            )
        sections: dict[str, Arrays] = {"taxonomy": {}, "screen": {}, "prior": {}, "classifier": {}}
        for path, array in arrays.items():
            section, _, array_name = path.partition("/")
            sections[section][array_name] = array
        for version in range(header["format_version"], FORMAT_VERSION):
            MIGRATIONS[version](header, sections)
        if "planes" in (own := sections["classifier"]) and own.keys().isdisjoint(SEEDS):
            sections["classifier"] = restore_seeds(own)
        return CLASSIFIERS[header["method"]].from_model(_model(header, *sections.values()))
    except LaterModel:
        raise
    except (
        zipfile.BadZipFile,
        AttributeError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{name} is truncated or damaged, or is not a q2-taxoclass model ({error}). Copy it again, or refit it."
        ) from None


def _model(header: dict[str, Any], names: Arrays, screen: Arrays, prior: Arrays, arrays: Arrays) -> Model:
    taxa = header["taxa"]
    require(header["separator"] in (";", "; "), "separator")
    require(isinstance(taxa, list) and all(isinstance(taxon, str) and taxon for taxon in taxa), "taxa")
    weights = check_array(prior, "weights", np.float64, len(taxa), low=sys.float_info.min) if prior else None
    taxonomy = Taxonomy(taxa, header["separator"]).restore(names)
    taxonomy.ending, taxonomy.written = header["spelling"]["ending"], header["spelling"]["written"]
    require(taxonomy.written.keys() <= taxonomy.numbers.keys(), "spelling")
    kind = PooledScreen if "log_odds" in screen else Screen
    return Model(header["settings"], taxonomy, kind.from_arrays(screen), weights, arrays, dict(header["summary"]))
