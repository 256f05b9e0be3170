"""DLPack capsules, made and read here with ctypes."""

import ctypes as c
import gc
import weakref

import numpy as np
import pytest
from support import NAMES, assert_same, random_array

import pyscalar as ps

Deleter = c.CFUNCTYPE(None, c.c_void_p)
VERSIONED = b"dltensor_versioned"


class Managed(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("offset", c.c_uint64),
    )


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
DATA = np.arange(0x10, 0x20, dtype=np.uint8)
alive = []


def dims(*values):
    return (c.c_int64 * len(values))(*values)


def capsule(**changes):
    fields = {
        "major": 1,
        "data": DATA.ctypes.data,
        "device": 1,
        "ndim": 1,
        "code": 1,
        "bits": 8,
        "lanes": 1,
        "shape": dims(4),
    }
    alive.append(Managed(**fields | changes))
    return new_capsule(c.addressof(alive[-1]), VERSIONED, None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"offset": 3}, [0x13, 0x14, 0x15, 0x16]),
        ({"offset": 6, "strides": dims(-2)}, [0x16, 0x14, 0x12, 0x10]),
        ({"ndim": 0, "shape": None}, 0x10),
        ({"data": None, "shape": dims(0)}, []),
        ({"bits": 4}, [0, 1, 1, 1]),
        ({"bits": 4, "strides": dims(2)}, [0, 1, 2, 3]),
        ({"bits": 4, "flags": 4}, [0, 1, 2, 3]),
        (
            {"bits": 4, "code": 17, "lanes": 2, "shape": dims(2), "strides": dims(2)},
            [0, 0.5, 1, 0.5],
        ),
    ],
)
def test_import(changes, expected):
    assert ps.as_tensor(capsule(**changes)).tolist() == expected


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"major": 2}, BufferError, "major version 2"),
        ({"code": 99}, TypeError, "unknown DLPack type: code 99"),
        ({"lanes": 4}, TypeError, "4 lanes"),
        ({"device": 2}, ValueError, "device"),
        ({"data": None}, ValueError, "no data"),
        ({"ndim": 65}, ValueError, "rank"),
        ({"shape": None}, ValueError, "no shape"),
        ({"shape": dims(-1)}, ValueError, "negative"),
        ({"strides": dims(2**62)}, ValueError, "overflow"),
    ],
)
def test_bad_capsules(changes, error, message):
    with pytest.raises(error, match=message):
        ps.as_tensor(capsule(**changes))


def test_a_capsule_is_used_once_and_released_with_the_last_view():
    calls = []
    once = capsule(deleter=Deleter(calls.append), flags=1)
    view = ps.as_tensor(once).numpy()
    with pytest.raises(ValueError, match="already been used"):
        ps.as_tensor(once)
    assert not view.flags.writeable and not calls
    del view
    assert len(calls) == 1


@pytest.mark.parametrize("name", [name for name in NAMES if name != "bcomplex32"])
@pytest.mark.parametrize(
    "options", [{}, {"max_version": (1, 0)}, {"max_version": (1, 0), "copy": False}, {"copy": True}]
)
def test_round_trip(name, options):
    x = random_array(name, (3, 5)).T
    back = ps.as_tensor(ps.as_tensor(x).__dlpack__(**options)).numpy()
    assert_same(back, x)
    assert np.shares_memory(back, x) == (not options.get("copy", ps.dtype(name).bits < 8))


@pytest.mark.parametrize(("x", "flags"), [(np.arange(3.0)[::-1], 0), (np.frombuffer(bytes(24)), 1)])
def test_risky_data_is_copied_unless_the_consumer_insists(x, flags):
    t = ps.as_tensor(x)
    for copy, expected in [(None, 2), (False, flags)]:
        exported = t.__dlpack__(max_version=(1, 0), copy=copy)
        managed = Managed.from_address(capsule_pointer(exported, VERSIONED))
        assert (managed.flags, managed.data == x.ctypes.data) == (expected, copy is False)
    assert_same(np.from_dlpack(t), x)
    with pytest.raises(BufferError, match="legacy"):
        t.__dlpack__(copy=False)


def test_what_cannot_be_exported():
    field = ps.as_tensor(np.ones(3, "i4,i1")["f0"])
    assert np.from_dlpack(field).tolist() == [1, 1, 1]
    with pytest.raises(BufferError, match="whole elements"):
        field.__dlpack__(max_version=(1, 0), copy=False)
    with pytest.raises(BufferError, match="device"):
        field.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match="bcomplex32"):
        ps.from_literal([1], "bcomplex32").__dlpack__()


@pytest.mark.parametrize(
    "export", [np.from_dlpack, ps.Tensor.__dlpack__, memoryview, np.asarray, ps.Tensor.numpy]
)
def test_memory_lives_as_long_as_any_view(export):
    x = np.arange(100.0)
    source, view = weakref.ref(x), export(ps.as_tensor(x))
    del x
    gc.collect()
    assert source() is not None and ps.as_tensor(view).tolist() == list(range(100))
    del view
    assert source() is None
