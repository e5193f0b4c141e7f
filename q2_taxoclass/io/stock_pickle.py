"""Reading the pickle inside a TaxonomicClassifier without running any of it.

Every name that the pickle asks for must be on a list, and even then it gets an inert stand-in, never the real thing.
"""

import io
import pickle
from typing import IO, Any

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.model_file import read_model

ENVELOPE = "q2_taxoclass.stock_action.open_envelope"
PIPELINE = "sklearn.pipeline.Pipeline"
ALLOWED = {ENVELOPE, PIPELINE}


class StandIn:
    """Records how a pickle would have built an object."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "StandIn":
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __setstate__(self, state: Any) -> None:
        self.state = state


class ForeignPickle(ValueError):
    """The pickle holds something that is not on the list."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" not in ALLOWED:
            raise ForeignPickle(f"{module}.{name}")
        return type(name, (StandIn,), {"name": f"{module}.{name}"})


def read_pickle(file: IO[bytes], name: object) -> Classifier:
    """Return the classifier in a pickled Pipeline. `name` is what to call the file in a message."""
    try:
        pipeline = _Unpickler(file).load()
        (step,) = (step for _, step in pipeline.state["steps"])
        (content,) = step.arguments
        model = io.BytesIO(content)
    except ForeignPickle as error:
        raise ValueError(
            f"{name} holds a {error}, which q2-taxoclass does not open, and none of it was run. Use it with "
            "q2-feature-classifier if you trust it, or fit a classifier with q2-taxoclass."
        ) from None
    except (pickle.UnpicklingError, AttributeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is truncated or damaged ({error}). Copy it again, or refit it.") from None
    return read_model(model, name)
