"""Turning our declared parameters into the signatures that QIIME 2 registers."""

import inspect
from collections.abc import Callable
from typing import Any

from decorator import FunctionMaker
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
    """Return the function with its ``**settings`` spelled out, since QIIME 2 reads parameters from the code object."""
    spec = inspect.getfullargspec(function)
    names = [*spec.args, *declared]
    action = FunctionMaker.create(
        f"{function.__name__}({', '.join(names)})",
        f"return function({', '.join(f'{name}={name}' for name in names)})",
        {"function": function},
        defaults=(*(spec.defaults or ()), *(one.default for one in declared.values())),
        doc=function.__doc__,
        module=function.__module__,
        addsource=False,
    )
    if annotations := {name: view for name, view in spec.annotations.items() if name != spec.varkw}:  # Not a pipeline.
        action.__annotations__ = annotations | {name: one.kind for name, one in declared.items()}
    return action
