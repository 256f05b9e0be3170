"""The programs of tests/native, on each instruction set and C library."""

import pyscalar as ps

from .running import native, run, together

NATIVE_SETS = {"avx512": ["portable", "avx2", "avx512"], "avx2": ["portable", "avx2"]}.get(
    ps.config()["isa"], ["portable"]
)
# These take only the name of an instruction set.
FEATURE_CHECKS = [
    f"check_{name}"
    for name in (
        "compare",
        "decode",
        "new_dtypes",
        "packing",
        "products",
        "quantize",
        "rounding",
        "sparse",
    )
]


def kernel_checks(build, isa, long, runner=()):
    """Builds the checks of one instruction set, and returns the calls that run them."""
    routes, edges, layouts, exhaustive = native(
        build, "check_routes", "check_edges", "check_layouts", "check_exhaustive"
    )
    calls = [
        (run, *runner, routes, isa, 0 if long else 100),
        (run, *runner, edges, isa, 65 if long else 1),
        (run, *runner, layouts, isa, 20_000 if long else 1000),
    ]
    if isa != "portable" or not runner:
        calls += [(run, *runner, check, isa) for check in native(build, *FEATURE_CHECKS)]
        stride = (61 if runner else 1) if long else 4099  # QEMU would need five hours for all
        calls += [(run, *runner, exhaustive, stride, isa)]
    return calls


def kernels(long):
    """Every instruction set against the reference: here, through SIMDe, and under QEMU."""
    build = "native" if "avx512" in NATIVE_SETS else "emulated"
    calls = []
    for isa in dict.fromkeys([*NATIVE_SETS, "avx512"]):
        calls += kernel_checks(build, isa, long)
    for isa in ("portable", "neon"):
        calls += kernel_checks("neon", isa, long, ["qemu-aarch64"])
    together(*calls)


def musl(long):
    """The same checks and the pool's, with musl's C library and its 128 KiB thread stacks."""
    sets = NATIVE_SETS if long else NATIVE_SETS[-1:]
    calls = [call for isa in sets for call in kernel_checks("musl", isa, long=False)]
    together(*calls, (run, *native("musl", "check_threads")))
