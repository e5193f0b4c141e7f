"""Opening a classifier, whichever file holds it."""

import io
import os
import tarfile
from typing import IO

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.files import ZIP_MAGIC, FilePath, open_input
from q2_taxoclass.io.model.file import read_model
from q2_taxoclass.io.model.stock_pickle import read_pickle


def read_classifier(path: FilePath, name: object = None) -> Classifier:
    """Read a model file, a TaxonomicClassifier .qza, or the sklearn_pipeline.tar inside one."""
    name = name or path
    with open_input(path, "TaxonomicClassifier") as file:
        if file.peek(len(ZIP_MAGIC)).startswith(ZIP_MAGIC):
            on_disk = isinstance(file.raw, io.FileIO) and file.seekable() and os.path.isfile(path)
            return read_model(file if on_disk else io.BytesIO(file.read()), name)
        return _read_tar(file, name)


def _read_tar(file: IO[bytes], name: object) -> Classifier:
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            member = archive.next()
            if member and member.name == "sklearn_pipeline.pkl" and (content := archive.extractfile(member)):
                classifier = read_pickle(content, name)
                file.read()  # A .qza's checksum is compared at the end.
                return classifier
    except tarfile.TarError:
        pass
    raise ValueError(
        f"{name} is truncated, or is not a classifier: give a model file from `taxoclass fit` or a TaxonomicClassifier "
        ".qza. Check the order of the files."
    )
