"""The project as a whole: its docs run, its imports point down, and its wheel works."""

import ast
import graphlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src"
# From the bottom up. A layer imports only from itself and from those on earlier lines.
LAYERS = [
    {"_numba", "_blas", "_files"},
    {"model"},
    {"engines"},
    {"fitting"},
    {"persistence"},
    {"io", "plot"},
    {"estimators"},
    {"gaussmix"},  # the package itself, which offers the estimators
    {"cli"},
    {"__main__"},
]


def code_blocks(page):
    pattern = r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from gaussmix.cli import app

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    for language, code in code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for command in re.findall(
            r"^(?:\$ )?gaussmix (.*)", code.replace("\\\n", " "), re.MULTILINE
        ):
            result = CliRunner().invoke(app, shlex.split(command, comments=True))
            assert result.exit_code == 0, f"{command}: {result.output}"
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.fixture(scope="module")
def imports():
    """The modules that each module names in an import, wherever in it the import stands."""
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in paths else node.module for name in names}
    return found


def layer_of(module):
    return module.split(".")[:2][-1]


def test_imports_point_down(imports):
    rank = {name: level for level, names in enumerate(LAYERS) for name in names}
    for module, others in imports.items():
        own = layer_of(module)
        for other in others & imports.keys():
            assert layer_of(other) == own or rank[layer_of(other)] < rank[own], (module, other)


def test_no_imports_form_a_cycle(imports):
    graphlib.TopologicalSorter(imports).prepare()  # Its error lists the cycle.


def test_only_the_estimators_import_scikit_learn(imports):
    users = {m for m, others in imports.items() if any(o.startswith("sklearn") for o in others)}
    assert set(map(layer_of, users)) == {"estimators"}


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*arguments, **options):
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", ROOT)
    assert (tmp_path / "site/gaussmix/py.typed").exists()
    demo = "fit", ROOT / "examples/height_weight.csv", "-k", "2", "--label", "Sex", "--json"
    printed = run(
        "gaussmix", *demo, "--report", "report.html", env=os.environ | {"PYTHONPATH": "site"}
    )
    assert json.loads(printed)["n_components"] == 2
    assert (tmp_path / "report.html").exists()
