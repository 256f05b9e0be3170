"""Writes api.md from the installed package's docstrings, annotations and stub."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import pyscalar as ps

PAGE = Path(__file__).with_name("api.md")
STUB = ast.parse(Path(ps.__file__).with_name("_core.pyi").read_text(encoding="utf-8"))

INTRODUCTION = """\
# API reference

Use this page to look up a function's arguments or a class's members. `help()` shows the same text.
The examples elsewhere write `import pyscalar as ps`. A *tensor-like* is anything that
[pyscalar can read](conversions.md): an array of NumPy, torch or JAX, a list, a number and more.

`python docs/make_api.py` makes this page from the docstrings and the type stubs.
"""


def public_objects():
    """Each public name, as a user writes it, and its object."""
    for prefix, module in (("ps", ps), ("ps.testing", ps.testing)):
        for name in sorted(module.__all__, key=str.lower):
            if not inspect.ismodule(getattr(module, name)):
                yield f"{prefix}.{name}", getattr(module, name)


def members(cls):
    """The public members that a class has, but for those of its public bases."""
    documented = [base for _, base in public_objects() if inspect.isclass(base) and base is not cls]
    own = [
        base
        for base in cls.__mro__
        if base.__module__.startswith("pyscalar") and base not in documented
    ]
    inherited = {name for base in documented if issubclass(cls, base) for name in dir(base)}
    names = {name for base in own for name in vars(base)} - inherited
    names -= set(getattr(cls, "__slots__", ()))  # the class's own docstring describes these
    return [(name, getattr(cls, name)) for name in sorted(names) if not name.startswith("_")]


def definitions(name, function, owner=None):
    """A function's typed definitions: in its source, or in the stub if it is written in C."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        return ast.parse(textwrap.dedent(inspect.getsource(function))).body
    scope = STUB
    if owner:
        scope = next(node for node in STUB.body if getattr(node, "name", "") == owner.__name__)
    return [node for node in scope.body if getattr(node, "name", "") == name]


def signature(label, node):
    """Wrapped between parameters, and with the stub's aliases written as users know them."""
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args))
    result = "" if node.name.startswith("__") else f" -> {ast.unparse(node.returns)}"
    line = f"{label}({parameters}){result}".replace("_Bool", "bool").replace("_DType", "dtype")
    line = re.sub(r"\b_(?=[A-Z])", "", line).replace("=", " = ")
    unbroken = re.sub(r"(?<!,) |(?<=,) (?=[^\[]*\])", "~", line)
    return textwrap.fill(unbroken, 100, subsequent_indent=" " * 8).replace("~", " ")


def described(label, nodes, thing):
    """Docstrings are plain text with indented parts, so they are shown as they are."""
    lines = [signature(label, node) for node in nodes] or [label]
    return "\n".join([*lines, textwrap.indent(inspect.getdoc(thing), "    ")])


def class_parts(label, cls):
    constructor = []
    if cls is ps.dtype:
        constructor = definitions("__new__", None, cls)
    elif cls is ps.Literal:
        constructor = definitions("__init__", cls.__init__)
    yield described(label, constructor, cls)
    attributes = [
        textwrap.fill(f".{name}: {inspect.getdoc(member)}", 100, subsequent_indent="    ")
        for name, member in members(cls)
        if not callable(member)
    ]
    if attributes:
        yield "\n".join(attributes)
    for name, member in members(cls):
        if callable(member):
            yield described(f".{name}", definitions(name, member, cls), member)


def section(label, parts):
    body = "\n\n".join(parts)
    return f"## {label}\n```text\n{body}\n```\n"


def page():
    sections, constants = [INTRODUCTION], []
    for label, thing in public_objects():
        if inspect.isclass(thing):
            sections.append(section(label, class_parts(label, thing)))
        elif callable(thing):
            text = described(label, definitions(thing.__name__, thing), thing)
            sections.append(section(label, [text]))
        else:
            value = ", ".join(map(str, thing)) if isinstance(thing, tuple) else repr(thing)
            constants.append(f"| `{label}` | {value} |")
    table = "\n".join(["| name | value |", "|---|---|", *constants])
    note = "Each dtype is also an attribute, such as `ps.bfloat16`."
    return "\n".join([*sections, f"## Constants\n\n{table}\n\n{note}\n"])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
