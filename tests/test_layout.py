"""The package keeps to the layers of docs/architecture.md."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import tva_bayes

PACKAGE = Path(tva_bayes.__file__).parent
PAGE = (PACKAGE.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"^\| `(\w+)/` \|", PAGE, re.MULTILINE)
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for layer in LAYERS
    for path in (PACKAGE / layer).rglob("*.py")
}


def imported(tree):
    """The package's own modules, also those that are imported within a function."""
    running = [s for s in tree.body if not ast.unparse(s).startswith("if TYPE_CHECKING")]
    for node in ast.walk(ast.Module(running)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tva_bayes."):
            module = node.module.removeprefix("tva_bayes.")
            for name in (f"{module}.{alias.name}" for alias in node.names):
                yield name if name in TREES else module


def test_every_folder_is_a_layer():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders - {"demo"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    own = {name: tree for name, tree in TREES.items() if name.split(".")[0] == layer}
    pairs = [(name, other) for name, tree in own.items() for other in imported(tree)]
    assert not [pair for pair in pairs if pair[1].split(".")[0] in later]


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imported(tree)) - {name} for name, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(TREES)


def test_only_the_commands_name_flags():
    for name, tree in TREES.items():
        texts = [n.value for n in ast.walk(tree) if isinstance(n, ast.Constant)]
        flags = [t for t in texts if isinstance(t, str) and re.search(r"(?<![\w-])--[a-z]", t)]
        assert name.startswith("cli") or not flags, name


def test_reports_fit_nothing():
    fitting = {"fit", "fit_subjects", "fit_group", "sample", "maximise"}
    for name, tree in TREES.items():
        names = {alias.name for alias in ast.walk(tree) if isinstance(alias, ast.alias)}
        assert not (name.startswith("report") and names & fitting), name
