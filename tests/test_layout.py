import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "schema": set(),
    "connectors": {"schema"},
    "models": {"schema"},
    "streams": {"schema", "connectors", "models"},
    "replay": {"schema", "connectors"},
    "cli": {"schema", "connectors", "models", "streams", "replay"},
}


def package_of(path):
    return ".".join(("cpsnet", *path.relative_to(ROOT).parent.parts))


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package_of(path))
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_the_folders_below_it(folder):
    imported = {
        name.split(".")[1]
        for path in (ROOT / folder).rglob("*.py")
        for name in imported_names(path)
        if name.startswith("cpsnet.")
    }
    assert "schema" in imported
    assert imported <= MAY_IMPORT[folder] | {folder}


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {package_of(path) for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")}
    assert set(listed) == found


@pytest.mark.parametrize(
    ("modules", "too_heavy"),
    [
        ("cpsnet.cli.main; cpsnet.cli.main.build_app()", {"torch", "numba", "numpy", "polars"}),
        ("cpsnet.streams.services.join_service", {"torch"}),
        ("cpsnet.replay.player, cpsnet.replay.testbed, cpsnet.connectors.kafka.sender", {"torch"}),
    ],
)
def test_light_commands_stay_light(modules, too_heavy):
    script = f"import {modules}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not too_heavy & set(loaded.stdout.decode().split())
