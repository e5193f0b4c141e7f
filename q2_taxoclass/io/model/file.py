"""The model file: an uncompressed zip of one JSON header and plain arrays. See docs/methods/model-format.md."""

import json
import zipfile
from typing import IO

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.core.prior import Prior, PriorRule
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model.archive import read_archive, write_archive
from q2_taxoclass.io.model.migrations import Header, Sections, migrate
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.locate.screen import Screen
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_constants, require
from q2_taxoclass.search.index import SEEDS, restore_seeds

FORMAT = "q2-taxoclass model"
FORMAT_VERSION = 4
# What the zip reader, the JSON reader and our own checks raise for a file that is not as it was written
DAMAGE = (zipfile.BadZipFile, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)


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
        "prior": {"rule": as_record(model.prior_rule)} | (model.prior.arrays if model.prior else {}),
        "calls": {"rival_rule": as_record(model.rival_rule)},
        "classifier": {name: one for name, one in model.arrays.items() if with_seeds or name not in SEEDS},
    }
    arrays = {f"{folder}/{name}": array for folder, section in sections.items() for name, array in section.items()}
    write_archive(file, json.dumps(header, indent=0), arrays)


def read_model(file: IO[bytes], name: object) -> Classifier:
    """Read and check a model. `name` is what to call the file in a message."""
    try:
        text, arrays = read_archive(file)
        header = json.loads(text)
        _check_version(header, name)
        sections = _sections(arrays)
        migrate(header, sections)
        return CLASSIFIERS[header["method"]].from_model(_model(header, sections))
    except LaterModel:
        raise
    except DAMAGE as error:
        raise ValueError(
            f"{name} is truncated or damaged, or is not a q2-taxoclass model ({error}). Copy it again, or refit it."
        ) from None


def _check_version(header: Header, name: object) -> None:
    require(header["format"] == FORMAT and header["format_version"] >= 1, "format")
    if header["format_version"] > FORMAT_VERSION or header["method"] not in CLASSIFIERS:
        raise LaterModel(
            f"{name} was written by a later version, q2-taxoclass {header['written_by']} (model format "
            f"{header['format_version']}). This is {q2_taxoclass.__version__}; upgrade to use the model."
        )


def _sections(arrays: Arrays) -> Sections:
    """Sort the arrays by the folder of the archive that they are in."""
    sections: Sections = {"taxonomy": {}, "screen": {}, "prior": {}, "calls": {}, "classifier": {}}
    for path, array in arrays.items():
        folder, _, name = path.partition("/")
        sections[folder][name] = array
    return sections


def _model(header: Header, sections: Sections) -> Model:
    taxonomy = _taxonomy(header, sections["taxonomy"])
    kind_of_screen = PooledScreen if "log_odds" in sections["screen"] else Screen
    screen = kind_of_screen.from_arrays(sections["screen"])
    rule = check_constants(sections["prior"], "rule", PriorRule)
    prior = None
    if "weights" in sections["prior"]:
        source = "habitat" if header["settings"].get("habitat") else "weights"
        prior = Prior.from_arrays(source, taxonomy, rule, sections["prior"])
    rival_rule = check_constants(sections["calls"], "rival_rule", RivalRule)
    arrays = sections["classifier"]
    has_index = "planes" in arrays
    if has_index and arrays.keys().isdisjoint(SEEDS):
        arrays = restore_seeds(arrays)
    return Model(header["settings"], taxonomy, screen, prior, arrays, dict(header["summary"]), rule, rival_rule)


def _taxonomy(header: Header, arrays: Arrays) -> Taxonomy:
    taxa = header["taxa"]
    require(header["separator"] in (";", "; "), "separator")
    require(isinstance(taxa, list) and all(isinstance(taxon, str) and taxon for taxon in taxa), "taxa")
    taxonomy = Taxonomy(taxa, header["separator"]).restore(arrays)
    taxonomy.ending = header["spelling"]["ending"]
    taxonomy.written = header["spelling"]["written"]
    require(taxonomy.written.keys() <= taxonomy.numbers.keys(), "spelling")
    return taxonomy
