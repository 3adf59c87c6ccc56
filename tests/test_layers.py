import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import xshrink

PACKAGE = Path(xshrink.__file__).parent
LAYERS = [
    *("extras", "kernels", "blocks", "labels", "results", "prepare", "estimators simulation"),
    *("networks models", "io", "plot cli", "__main__"),
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}
UNKNOWN_TO = {"kernels": {"dask", "distributed", "xarray", "pandas"}, "blocks": {"xarray", "pandas"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports(path):
            upward = top == "xshrink" and rest and rest[0] != layer and HEIGHT[rest[0]] >= HEIGHT[layer]
            private = top == "xshrink" and rest and rest[-1].startswith("_")
            if upward or private or top in UNKNOWN_TO.get(layer, ()):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {'.'.join([top, *rest])}")
    assert not wrong


def test_no_modules_import_each_other():
    paths = {path.relative_to(PACKAGE.parent).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    paths = {parts[:-1] if parts[-1] == "__init__" else parts: path for parts, path in paths.items()}

    def module_of(name):
        return next((tuple(name[:end]) for end in range(len(name), 1, -1) if tuple(name[:end]) in paths), ())

    graph = {module: {module_of(name) for name in imports(path)} for module, path in paths.items()}
    assert ("xshrink", "blocks", "tiled") in graph["xshrink", "results", "matrix"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_package_and_its_commands_import_nothing_heavy():
    code = "import sys, xshrink.cli; print(*{'numpy', 'xarray', 'dask', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == []


def test_every_public_name_loads_and_is_in_the_manual():
    manual = (PACKAGE.parent / "docs/api.md").read_text().split()
    assert [name for name in xshrink.__all__ if f"xshrink.{name}" not in manual] == []
    assert all(getattr(xshrink, name).__doc__ for name in xshrink.__all__)
