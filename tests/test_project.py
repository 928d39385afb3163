"""The project as a whole: its docs run, its imports point down, and its wheel works."""

import ast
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
LAYERS = [{"model"}, {"engines"}, {"fitting"}, {"estimators"}, {"io"}, {"plot"}, {"cli"}]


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


def test_imports_point_down():
    rank = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "src/gaussmix").glob("*/**/*.py"):
        layer = path.relative_to(ROOT / "src/gaussmix").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gaussmix."):
                assert rank.get(node.module.split(".")[1], -1) <= rank[layer], (path, node.module)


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
