"""Our file formats in QIIME 2, and the transformers to and from them."""

import zipfile

from qiime2.plugin import ValidationError, model, util

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.model_file import HEADER, write_model
from q2_taxoclass.io.models import read_classifier
from q2_taxoclass.plugin.stock_types import ClassifierDirectory
from q2_taxoclass.stock_action import as_stock_pipeline


class TaxoclassModelFormat(model.BinaryFileFormat):
    """A model file of q2-taxoclass: plain arrays and JSON, which any version of scikit-learn can use."""

    def _validate_(self, level: str) -> None:
        if not (zipfile.is_zipfile(str(self)) and zipfile.Path(str(self), HEADER).exists()):
            raise ValidationError("The file is truncated, or is not a q2-taxoclass model. Copy it again, or refit it.")


def artifact_to_classifier(directory: ClassifierDirectory) -> Classifier:
    return read_classifier(directory.path / "sklearn_pipeline.tar", "The classifier")


def artifact_to_model_file(directory: ClassifierDirectory) -> TaxoclassModelFormat:
    model_file = TaxoclassModelFormat()
    with open(str(model_file), "wb") as file:
        write_model(artifact_to_classifier(directory), file)
    return model_file


def model_file_to_artifact(model_file: TaxoclassModelFormat) -> ClassifierDirectory:
    return util.transform(as_stock_pipeline(read_classifier(str(model_file))), to_type=ClassifierDirectory)


TRANSFORMERS = [artifact_to_classifier, artifact_to_model_file, model_file_to_artifact]
