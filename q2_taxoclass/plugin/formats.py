"""Our file formats in QIIME 2, and the transformers to and from them."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import pandas as pd
import qiime2
from q2_types.feature_data import DNAFASTAFormat
from q2_types.feature_table import BIOMV210Format
from q2_types.per_sample_sequences import (
    SingleLanePerSamplePairedEndFastqDirFmt,
    SingleLanePerSampleSingleEndFastqDirFmt,
)
from qiime2.plugin import SemanticType, ValidationError, model, util

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.model.archive import HEADER
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.model.opening import read_classifier
from q2_taxoclass.io.result_table import from_text
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.plugin.stock_types import HAS_STOCK_PLUGIN, ClassifierDirectory, LinkedFormat
from q2_taxoclass.stock_action import as_stock_pipeline

Result = TypeVar("Result")


class TaxoclassModelFormat(model.BinaryFileFormat):
    """A model file of q2-taxoclass: plain arrays and JSON, which any version of scikit-learn can use."""

    def _validate_(self, level: str) -> None:
        if not (zipfile.is_zipfile(str(self)) and zipfile.Path(str(self), HEADER).exists()):
            raise ValidationError("The file is truncated, or is not a q2-taxoclass model. Copy it again, or refit it.")


class TaxoclassWeightsFormat(model.BinaryFileFormat):
    """Class weights in any file that `taxoclass` takes: names and numbers, or a profile such as MetaPhlAn's."""

    def _validate_(self, level: str) -> None:
        try:
            read_class_weights(str(self))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class TaxoclassScoresFormat(model.TextFileFormat):
    """A tab-separated table with a row for each candidate, confidence, fold, sample and rank."""

    def _validate_(self, level: str) -> None:
        with self.open() as file:
            if not file.readline().startswith("candidate\tfold\tconfidence\tsample\trank\t"):
                raise ValidationError("The file does not start with the header of cross-validate's scores.")


class TaxoclassProblemsFormat(model.TextFileFormat):
    """A tab-separated table with a row for each suspect record of a reference. It may have none."""

    def _validate_(self, level: str) -> None:
        with self.open() as file:
            if not file.readline().startswith("Feature ID\tTaxon\tProblem\t"):
                raise ValidationError("The file does not start with the header of check-reference's problems.")


class TaxoclassStepFormat(model.BinaryFileFormat):
    """What one step of a pipeline hands to the next. Only the release that wrote it can read it."""

    def _validate_(self, level: str) -> None:
        if not self.path.stat().st_size:
            raise ValidationError("The file is empty.")

    def read_with(self, read: Callable[[IO[str]], Result]) -> Result:
        with open(str(self)) as file:
            return read(file)


TaxoclassScores, TaxoclassStep = SemanticType("TaxoclassScores"), SemanticType("TaxoclassStep")
TaxoclassScoresDirectoryFormat = model.SingleFileDirectoryFormat(
    "TaxoclassScoresDirectoryFormat", "scores.tsv", TaxoclassScoresFormat
)
TaxoclassProblems = SemanticType("TaxoclassProblems")
TaxoclassProblemsDirectoryFormat = model.SingleFileDirectoryFormat(
    "TaxoclassProblemsDirectoryFormat", "problems.tsv", TaxoclassProblemsFormat
)
TaxoclassStepDirectoryFormat = model.SingleFileDirectoryFormat(
    "TaxoclassStepDirectoryFormat", "step", TaxoclassStepFormat
)


def scores_to_frame(scores: TaxoclassScoresFormat) -> pd.DataFrame:
    names = dict.fromkeys(["candidate", "sample"], from_text)
    return pd.read_csv(
        str(scores),
        sep="\t",
        converters=names,
        keep_default_na=False,
        na_values={"name_f_measure": "", "wrong_names": ""},
    )


def scores_to_metadata(scores: TaxoclassScoresFormat) -> qiime2.Metadata:
    return qiime2.Metadata(scores_to_frame(scores).rename(index=str).rename_axis("id"))


def problems_to_frame(problems: TaxoclassProblemsFormat) -> pd.DataFrame:
    table = pd.read_csv(str(problems), sep="\t", dtype=str, na_filter=False).map(from_text)
    return table.astype({"Confidence": float}).set_index("Feature ID")


def problems_to_metadata(problems: TaxoclassProblemsFormat) -> qiime2.Metadata:
    if (table := problems_to_frame(problems)).empty:
        raise ValueError("No record of this reference is suspect, and Metadata cannot be empty.")
    return qiime2.Metadata(table.mask(table == "").dropna(axis=1, how="all"))


def artifact_to_classifier(directory: ClassifierDirectory) -> Classifier:
    return read_classifier(directory.path / "sklearn_pipeline.tar", "The classifier")


def artifact_to_model_file(directory: ClassifierDirectory) -> TaxoclassModelFormat:
    model_file = TaxoclassModelFormat()
    with open(str(model_file), "wb") as file:
        write_model(artifact_to_classifier(directory), file)
    return model_file


def model_file_to_artifact(model_file: TaxoclassModelFormat) -> ClassifierDirectory:
    return util.transform(as_stock_pipeline(read_classifier(str(model_file))), to_type=ClassifierDirectory)


def weights_file_to_table(weights_file: TaxoclassWeightsFormat) -> BIOMV210Format:
    weights = pd.Series(read_class_weights(str(weights_file)))
    if not weights.any():
        raise ValueError("The class weights are all zero. Give at least one taxon a positive weight.")
    shares = (weights / weights.sum()).to_frame("Weight")
    return util.transform(shares.T, to_type=BIOMV210Format)


class Demultiplexed(NamedTuple):
    """A view of single or paired reads. The stock one for either would drop the second mates."""

    path: Path


def to_demultiplexed(directory_format: Any) -> Callable[[Any], Demultiplexed]:
    def open_reads(directory: directory_format) -> Demultiplexed:
        return Demultiplexed(directory.path)

    return open_reads


class TableOrReads(NamedTuple):
    """A view of a feature table's file, or of a folder of demultiplexed reads."""

    path: Path


def to_table_or_reads(stored_format: Any) -> Callable[[Any], TableOrReads]:
    def open_samples(stored: stored_format) -> TableOrReads:
        return TableOrReads(stored.path)

    return open_samples


def to_sequence_file(file_format: Any) -> Callable[[Any], SequenceFile]:
    def open_sequences(file: file_format) -> SequenceFile:
        return SequenceFile(str(file))

    return open_sequences


TRANSFORMERS: list[Callable[..., Any]] = [scores_to_frame, scores_to_metadata, problems_to_frame, problems_to_metadata]
TRANSFORMERS.append(weights_file_to_table)
TRANSFORMERS += map(to_sequence_file, {DNAFASTAFormat, LinkedFormat, BIOMV210Format})
DEMULTIPLEXED_FORMATS = SingleLanePerSampleSingleEndFastqDirFmt, SingleLanePerSamplePairedEndFastqDirFmt
TRANSFORMERS += map(to_demultiplexed, DEMULTIPLEXED_FORMATS)
TRANSFORMERS += map(to_table_or_reads, (BIOMV210Format, *DEMULTIPLEXED_FORMATS))
if HAS_STOCK_PLUGIN:
    TRANSFORMERS += [artifact_to_classifier, artifact_to_model_file, model_file_to_artifact]
