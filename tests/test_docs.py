"""The docs' examples run, and cover every public name."""

import ast
import doctest
import re
from pathlib import Path

import pytest
from support import ROOT, need

import pyscalar as ps

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: "".join(e.source for e in doctest.DocTestParser().get_examples(page.read_text()))
    for page in PAGES
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES[page.name]], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for modules in re.findall(r"<!-- needs: (.*) -->", page.read_text()):
        for module in modules.split():
            need(module)
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_public_name_has_a_docstring_a_stub_and_an_example():
    classes = [
        ps.Tensor,
        ps.dtype,
        ps.Literal,
        type(ps.quantize([1], "int8", 1)),
        type(ps.sparse_coo_tensor([[]], [], (1,))),
    ]
    members = [(ps, name) for name in ps.__all__] + [
        (ps.testing, name) for name in ps.testing.__all__
    ]
    members += [(c, name) for c in classes for name in vars(c) if not name.startswith("_")]
    examples = "".join(EXAMPLES.values())
    for owner, name in members:
        assert getattr(owner, name).__doc__ or getattr(ps.Tensor, name).__doc__, name
        assert re.search(rf"\.{name}\b", examples), name

    def declared(stub):
        nodes = list(ast.walk(ast.parse(Path(ps.__file__).with_name(stub).read_text())))
        return {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}

    assert {*ps.__all__, *map(str, ps.dtypes)} <= declared("__init__.pyi")
    in_c = {
        name
        for owner in (ps._core, ps.Tensor, ps.dtype)
        for name in vars(owner)
        if not name.startswith("__")
    }
    assert in_c <= declared("_core.pyi")


def test_the_tutorial_runs():
    need("matplotlib")
    client, nbformat = need("nbclient"), need("nbformat")
    notebook = client.NotebookClient(
        nbformat.read(ROOT / "docs/tutorial.ipynb", 4), timeout=300
    ).execute()
    shown = {
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        for kind in output.get("data", {})
    }
    assert {"image/png", "text/html"} <= shown
