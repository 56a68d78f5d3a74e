import ast
import graphlib

from helpers.commands import run_script
from helpers.images import ROOT

# A module imports only from its own layer's package, and from later layers.
LAYERS = [
    "__main__",
    "cli",
    "train",
    "evaluate",
    "export",
    "__init__",
    "dehazer",
    "batch",
    "files",
    "inference",
    "models",
    "ops",
]
VERSION_IMPORT = "ucldehaze.__version__"


def read_imports():
    """Map each module to the package's modules that it imports anywhere, including inside functions."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "ucldehaze").rglob("*.py")
    }

    def resolve_module(package, name):
        candidates = (f"{package}.{name}", f"{package}.{name}.__init__", package, f"{package}.__init__")
        return next((candidate for candidate in candidates if candidate in paths), None)

    return {
        module: {
            resolve_module(node.module, alias.name)
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if f"{node.module}.{alias.name}" != VERSION_IMPORT
        }
        - {None}
        for module, path in paths.items()
    }


def get_layer_index(module):
    name = module.split(".")[1]
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_have_no_cycle():
    imports = read_imports()
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_imports_point_down_the_layers():
    pairs = [(module, imported) for module, targets in read_imports().items() for imported in targets]
    assert [pair for pair in pairs if get_layer_index(pair[0]) > get_layer_index(pair[1])] == []


def test_files_package_imports_no_model_or_torch():
    script = """
import importlib, pkgutil, sys, ucldehaze.files
for module in pkgutil.walk_packages(ucldehaze.files.__path__, "ucldehaze.files."):
    importlib.import_module(module.name)
assert not {"torch", "ucldehaze.models", "ucldehaze.inference", "ucldehaze.batch"} & set(sys.modules)
"""
    assert run_script(script) == "completed"
