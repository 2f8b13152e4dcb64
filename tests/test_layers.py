"""Imports go one way, as data does."""

import ast
import graphlib
from pathlib import Path

import hashlearn

PACKAGE = Path(hashlearn.__file__).parent
# Each may import those before it. The modules beside the packages come after `native`, which compiles some of them.
LAYERS = """errors atomic native * synthetic cluster read features cache learn kernels model jobs workers explain
    estimators spark cli"""
# A Model's methods that take data are for users only; nothing in the package calls them.
UPWARD = {("model.looking", "explain"), ("model.looking", "jobs"), ("model.predicting", "jobs")}


def imports(top_level_only):
    for path in PACKAGE.rglob("*.py"):
        tree, module = ast.parse(path.read_text()), ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for node in tree.body if top_level_only else ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "hashlearn":
                home = node.module.split(".")[1:]
                is_package = PACKAGE.joinpath(*home).is_dir()
                yield from ((module, ".".join([*home, each.name] if is_package else home)) for each in node.names)


def test_no_package_imports_a_later_one():
    def layer(module):
        order = LAYERS.split()
        package = module.partition(".")[0]
        assert package in order or not (PACKAGE / package).is_dir(), f"place {package}"
        return order.index(package if package in order else "*")

    upward = {
        (module, imported.partition(".")[0])
        for module, imported in imports(top_level_only=False)
        if not module.startswith("__") and layer(imported) > layer(module)
    }
    assert upward == UPWARD


def test_no_modules_import_each_other_in_a_circle():
    graph = graphlib.TopologicalSorter()
    for module, imported in imports(top_level_only=True):
        graph.add(module, imported)
    assert "hashing" in graph.static_order()
