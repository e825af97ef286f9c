"""Every example in the manual and in the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import importlib.util
import inspect
import re
import shlex
from pathlib import Path

import pytest

import ranksplit as rs
from ranksplit.cli import app

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCE = Path(rs.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        if "import torch" in code:
            pytest.importorskip("torch")
        exec(compile(code, str(page), "exec"), names)


@each_page
def test_commands_parse(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for line in (line for line in lines if line.startswith("ranksplit ")):
        words = shlex.split(line, comments=True)[1:]
        command, *_ = app.parse_args(words, exit_on_error=False, print_error=False)
        assert command.__name__ == words[0] or "--help" in words


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_run(name):
    if name == "ranksplit.nn":
        pytest.importorskip("torch")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert tried and not failed


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [*rs.__all__, *rs.datasets.__all__, *rs.jobs.__all__]
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []


def test_every_job_shows_its_signature():
    for name in rs.jobs.__all__:
        assert "output" in inspect.signature(getattr(rs.jobs, name)).parameters
