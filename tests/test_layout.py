"""The package's structure: the direction of its imports, and the names that it exports."""

import ast
import graphlib
import inspect
from pathlib import Path

import pytest

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.estimators import ESTIMATORS
from q2_taxoclass.runtime.parameters import parameters_of

PACKAGE = Path(q2_taxoclass.__file__).parent
# From the top down, as in docs/methods/architecture.md. A part may import only itself and the parts of later rows.
LAYERS = [
    ["plugin_setup"],
    ["plugin", "cli"],
    ["__init__"],
    ["compiling"],
    ["api"],
    ["estimators", "stock_action", "example_data"],
    ["reports"],
    ["evaluation"],
    ["abundance", "curation"],
    ["io"],
    ["classifiers"],
    ["pipeline"],
    ["reference"],
    ["search"],
    ["locate"],
    ["core"],
    ["data"],
    ["runtime"],
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports_of(module):
    """Yield the modules that a module imports anywhere, inside its functions too. Any part may read `__version__`."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name != "q2_taxoclass")
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "q2_taxoclass":
            yield from ["q2_taxoclass"] * (node.attr != "__version__")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for name in (alias.name for alias in node.names if alias.name != "__version__"):
                yield f"{node.module}.{name}" if f"{node.module}.{name}" in FILES else node.module


IMPORTS = {module: set(imports_of(module)) for module in FILES}


def part_of(module):
    return [*module.split("."), "__init__"][1]


def test_imports_point_down_the_layers():
    upward = [
        f"{module} imports {imported}"
        for module in FILES
        for imported in IMPORTS[module] & FILES.keys()
        if part_of(imported) != part_of(module) and LAYER_OF[part_of(imported)] <= LAYER_OF[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter({module: IMPORTS[module] & FILES.keys() for module in FILES}).prepare()


def test_only_the_plugin_imports_qiime():
    qiime = ("qiime2", "rachis", "q2_types", "q2_feature_classifier")
    users = {part_of(module) for module in FILES if any(name.startswith(qiime) for name in IMPORTS[module])}
    assert users == {"plugin", "plugin_setup"}


def test_editors_see_exactly_the_names_that_the_package_exports():
    (block,) = (node for node in ast.parse(FILES["q2_taxoclass"].read_text()).body if isinstance(node, ast.If))
    declared = {alias.name: node.module for node in block.body for alias in node.names}
    assert declared == {name: getattr(q2_taxoclass, name).__module__ for name in q2_taxoclass.__all__}


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_classifier_has_an_exported_estimator_with_its_help(method):
    estimator = getattr(q2_taxoclass, f"{CLASSIFIERS[method].__name__}Classifier")
    assert estimator is ESTIMATORS[method]
    assert estimator.__doc__.startswith(inspect.getdoc(CLASSIFIERS[method]))
    assert all(f"\n{name} : " in estimator.__doc__ for name in parameters_of(estimator))
