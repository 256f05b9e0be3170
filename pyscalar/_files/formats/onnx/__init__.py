"""ONNX: the initializers and constants of a model, or a lone TensorProto."""

import re
from contextlib import suppress

from ...._core import Tensor
from ...checkpoint import Checkpoint
from ...contents import Contents
from ..format import Format
from . import wire

_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# Neither has a magic number. A model starts with its IR version, and a tensor with its shape.
_MODEL = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_TENSOR = re.compile(
    rb"(\x08%b)*\x10[\x01-\x3f]([\x22\x2a\x32\x3a\x42\x4a\x52\x5a\x6a]|\Z)" % _VARINT
)


def _recognizes(contents: Contents) -> bool:
    if _MODEL.match(contents.head) or _TENSOR.match(contents.head):
        with suppress(ValueError):
            return bool(list(wire.records(contents.view(), 0, contents.size)))
    return False


def _read(contents: Contents) -> Checkpoint | Tensor:
    try:
        import onnx
    except ImportError as error:
        raise ImportError(
            "reading an ONNX file needs the onnx package: pip install onnx"
        ) from error
    from .model import read_model
    from .tensors import TensorReader

    if not _TENSOR.match(contents.head):
        return read_model(wire.parse(onnx.ModelProto, contents.view()), contents)
    proto = wire.parse(onnx.TensorProto, contents.view())
    contents.request.is_opening = False  # the caller keeps this tensor
    return TensorReader(contents).entry(proto, proto.name or "the tensor").read()


FORMAT = Format("ONNX", (".onnx",), _recognizes, _read)
