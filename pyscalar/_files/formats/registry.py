"""The file formats, in the order in which they are asked whether a file is theirs."""

import os

from ..contents import Contents
from . import gguf, index, numpy, onnx, safetensors, torch
from .format import Format
from .xla import files as xla

FORMATS = (
    safetensors.FORMAT,
    gguf.FORMAT,
    numpy.NPY,
    torch.FORMAT,
    numpy.NPZ,
    index.FORMAT,
    onnx.FORMAT,
    xla.FORMAT,
)


def by_content(contents: Contents) -> Format | None:
    return next((form for form in FORMATS if form.recognizes(contents)), None)


def by_suffix(path: str | os.PathLike[str]) -> Format | None:
    name = os.fspath(path).lower()
    return next((form for form in FORMATS if name.endswith(form.suffixes)), None)
