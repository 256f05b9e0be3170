"""The docs' examples run, and cover every public name."""

import ast
import doctest
import inspect
import re
import typing
from pathlib import Path

import make_api
import pytest
from support import ROOT, need

import pyscalar as ps

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLES = {
    page.name: "".join(e.source for e in doctest.DocTestParser().get_examples(text))
    for page, text in TEXTS.items()
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES[page.name]], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for modules in re.findall(r"<!-- needs: (.*) -->", TEXTS[page]):
        for module in modules.split():
            need(module)
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", TEXTS[page]):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.page(), "run docs/make_api.py"


def test_every_public_name_has_a_docstring():
    for label, thing in make_api.public_objects():
        if callable(thing):
            assert thing.__doc__, label
        for name, member in make_api.members(thing) if inspect.isclass(thing) else ():
            assert inspect.getdoc(member), (label, name)


def test_every_public_function_and_member_has_an_example():
    examples = "".join(EXAMPLES.values())
    classes = [ps.Tensor, ps.dtype, ps.Literal, ps.QuantizedTensor, ps.SparseTensor]
    names = [name for cls in classes for name, _ in make_api.members(cls)]
    names += [
        label.split(".")[-1]
        for label, thing in make_api.public_objects()
        if not inspect.isclass(thing)
    ]
    assert [name for name in names if not re.search(rf"\.{name}\b", examples)] == []


def test_the_annotations_of_public_functions_can_be_read():
    for label, thing in make_api.public_objects():
        if inspect.isfunction(thing):
            assert "return" in typing.get_type_hints(thing), label


def test_every_name_has_a_stub():
    def declared(stub):
        nodes = list(ast.walk(ast.parse(Path(ps.__file__).with_name(stub).read_bytes())))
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
