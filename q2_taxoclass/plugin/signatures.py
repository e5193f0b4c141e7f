"""Turning our declared parameters into the signatures that QIIME 2 registers."""

import inspect
from collections.abc import Callable
from typing import Any

from decorator import FunctionMaker
from qiime2.plugin import Bool, Choices, Float, Int, Range, Str, Threads

from q2_taxoclass.plugin.stock_types import HAS_STOCK_PLUGIN, TaxonomicClassifier
from q2_taxoclass.runtime.parameters import REQUIRED, Parameter, parameters_of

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


def register(actions: Any, **arguments: Any) -> None:
    """Register a method, pipeline or visualizer, unless it takes or gives a type that this distribution lacks."""
    types = [*arguments["inputs"].values(), *dict(arguments.get("outputs", [])).values()]
    if HAS_STOCK_PLUGIN or TaxonomicClassifier not in types:
        actions.register_function(**arguments)


def _qiime_type(declared: Parameter) -> Any:
    if declared.name == "n_jobs":
        return Threads
    if declared.kind is bool:
        return Bool
    words = Str % Choices(list(declared.words)) if declared.words else None
    if declared.kind is str:
        return Str if words is None else words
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
        defaults=(*(spec.defaults or ()), *(one.default for one in declared.values() if one.default is not REQUIRED)),
        doc=function.__doc__,
        module=function.__module__,
        addsource=False,
    )
    if annotations := {name: view for name, view in spec.annotations.items() if name != spec.varkw}:  # Not a pipeline.
        action.__annotations__ = annotations | {name: one.kind for name, one in declared.items()}
    # `Action.source` shows the function that does the work.
    place = {name: getattr(function.__code__, name) for name in ("co_filename", "co_firstlineno")}
    action.__code__ = action.__code__.replace(**place)
    return action
