"""Turning our declared parameters into the signatures that QIIME 2 registers."""

import inspect
from collections.abc import Callable
from typing import Any

from qiime2.plugin import Bool, Choices, Float, Int, Range, Str, Threads

from q2_taxoclass.core.parameters import Parameter, parameters_of

Described = dict[str, tuple[Any, str]]  # name -> (QIIME 2 type, help)


def describe(
    function: Callable[..., Any],
    inputs: Described,
    settings: type | None = None,
    outputs: Described | None = None,
    parameters: Described | None = None,
) -> dict[str, Any]:
    """Return the arguments of `register_function` for an action whose ``**settings`` are the fields of a dataclass."""
    declared = parameters_of(settings) if settings else {}
    parameters = (parameters or {}) | {name: (_qiime_type(one), one.help) for name, one in declared.items()}
    arguments: dict[str, Any] = {"function": _with_parameters(function, declared) if declared else function}
    for group, described in ("input", inputs), ("parameter", parameters), ("output", outputs):
        if described is not None:
            types = {name: qiime_type for name, (qiime_type, _) in described.items()}
            arguments[f"{group}s"] = list(types.items()) if group == "output" else types
            arguments[f"{group}_descriptions"] = {name: help for name, (_, help) in described.items()}
    return arguments


def _qiime_type(declared: Parameter) -> Any:
    if declared.name == "n_jobs":
        return Threads
    if declared.kind is bool:
        return Bool
    words = Str % Choices(list(declared.words)) if declared.words else None
    if declared.kind is str:
        return words
    bounds = Range(declared.low, declared.high, inclusive_end=declared.high is not None)
    number = (Int if declared.kind is int else Float) % bounds
    return number if words is None else number | words


def _with_parameters(function: Any, declared: dict[str, Parameter]) -> Callable[..., Any]:
    """Give the function a signature that spells out its ``**settings``."""
    signature = inspect.signature(function)
    named = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    for name, one in declared.items():
        named.append(inspect.Parameter(name, named[0].kind, default=one.default, annotation=one.kind))
    function.__signature__ = signature.replace(parameters=named)
    return function
