"""The parts of XLA's messages that pyscalar reads, in descriptor pools of its own."""

from functools import cache
from typing import Any

from .... import _core
from .tree import MAX_NESTING

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
    from google.protobuf.message import DecodeError, EncodeError
except ImportError as error:
    raise ImportError("XLA's protos need the protobuf package: pip install protobuf") from error

TUPLE, OPAQUE, TOKEN = 13, 14, 17

# The data fields that are repeated numbers. The other element types use `bytes`.
VARINTS = {"pred": "bool", "s32": "int32", "s64": "int64", "u32": "uint32", "u64": "uint64"}
NUMBERS = {**VARINTS, "f32": "float", "f64": "double", "c64": "float", "c128": "double"}

# Every dtype that XLA has, those that a mobile build lacks included.
XLA_DTYPES = {d._xla: d for d in vars(_core).values() if isinstance(d, _core.dtype) and d._xla}

# "name number type", with * after the type of a repeated field.
_MESSAGES = {
    "Tile": ["dimensions 1 int64*"],
    "Layout": [
        "minor_to_major 1 int64*",
        "tiles 6 Tile*",
        "element_size_in_bits 7 int64",
        "memory_space 8 int64",
        "dim_level_types 9 DimLevelType*",
        "tail_padding_alignment_in_elements 16 int64",
    ],
    "Shape": [
        "element_type 2 PrimitiveType",
        "dimensions 3 int64*",
        "tuple_shapes 4 Shape*",
        "layout 5 Layout",
        "is_dynamic_dimension 6 bool*",
    ],
    "Literal": ["shape 1 Shape", "tuple_literals 10 Literal*", "dynamic_sizes 34 int32*"],
    "Instruction": ["name 1 bytes", "opcode 2 bytes", "literal 8 Literal"],
    "Computation": ["name 1 bytes", "instructions 2 Instruction*"],
    "Module": ["name 1 bytes", "entry_computation_name 2 bytes", "computations 3 Computation*"],
    "Hlo": ["hlo_module 1 Module"],
    "Snapshot": ["hlo 1 Hlo", "arguments 2 Literal*", "result 3 Literal"],
    "Descriptor": ["version 1 int32", "argument_size_bytes 2 int64"],
    "Inputs": ["arguments 1 Literal*", "arguments_descriptors 2 Descriptor*"],
    "Unoptimized": ["hlo_module 1 Module", "partitions 2 Inputs*", "version 3 int32"],
}

_ENUMS = {
    "DimLevelType": {
        "DIM_DENSE": 0,
        "DIM_COMPRESSED": 1,
        "DIM_SINGLETON": 2,
        "DIM_LOOSE_COMPRESSED": 3,
    },
    "PrimitiveType": {
        "PRIMITIVE_TYPE_INVALID": 0,
        "TUPLE": TUPLE,
        "OPAQUE_TYPE": OPAQUE,
        "TOKEN": TOKEN,
        **{name.upper(): number for name, number, _ in XLA_DTYPES},
    },
}


@cache
def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="xla.proto", package="xla", syntax="proto3")
    for name, values in _ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": k, "number": n} for k, n in values.items()])
    data = [
        f"{name}s {number} {NUMBERS[name] + '*' if name in NUMBERS else 'bytes'}"
        for name, _, number in XLA_DTYPES
    ]
    for name, fields in {**_MESSAGES, "Literal": _MESSAGES["Literal"] + data}.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind in map(str.split, fields):
            label = "LABEL_REPEATED" if kind.endswith("*") else "LABEL_OPTIONAL"
            kind = kind.rstrip("*")
            if kind.islower():
                type_of = {"type": f"TYPE_{kind.upper()}"}
            else:
                type_of = {
                    "type": "TYPE_ENUM" if kind in _ENUMS else "TYPE_MESSAGE",
                    "type_name": f".xla.{kind}",
                }
            message.field.add(name=field_name, number=int(number), label=label, **type_of)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"xla.{name}"))


def parse(name: str, data: bytes) -> Any:
    try:
        return message_class(name).FromString(data)
    except DecodeError as error:
        raise ValueError(
            f"not an XLA proto, or one that is truncated or nested past the limit of {MAX_NESTING}"
        ) from error


def text_to_binary(name: str, text: str) -> bytes:
    try:
        message = text_format.Parse(text, message_class(name)(), allow_unknown_field=True)
        binary: bytes = message.SerializeToString()
    except text_format.ParseError as error:
        place = f"line {error.GetLine()}, column {error.GetColumn()}: " if error.GetLine() else ""
        cause = str(error).split(" : ", 1)[-1]
        raise ValueError(f"{place}bad text proto: {cause[-200:]}") from None
    except (RecursionError, EncodeError):
        raise ValueError(f"the text proto is nested past the limit of {MAX_NESTING}") from None
    return binary
