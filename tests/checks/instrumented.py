"""The checks that need a build with instruments in it: the sanitizers and coverage."""

import shutil
import subprocess
import sys
import sysconfig

from .kernels import FEATURE_CHECKS, NATIVE_SETS
from .running import BUILD, ROOT, extension, native, pytest, run, together

# The tests that need no other process and no framework.
CORE_TESTS = [
    "casts",
    "layouts",
    "lists",
    "scalars",
    "formats",
    "neighbours",
    "inputs",
    "tensor",
    "indexing",
    "dlpack",
    "sparse",
    "quantized",
    "quantized_layouts",
    "quantize",
    "mx",
    "testing",
    "figures",
    "pickle",
    "gguf",
    "safetensors",
    "conventions",
    "xla_text",
    "xla_proto",
    "stablehlo",
    "memory",
    "exact_product",
    "units",
    "c_api",
]


def sanitizers(long):
    """ASan and UBSan on the native checks and the test suite, and TSan on the pool."""
    programs = native("asan", "check_edges", "check_layouts")
    together(
        *(
            (run, program, NATIVE_SETS[-1], n)
            for program, n in zip(programs, (1, 1000), strict=True)
        ),
        *((run, check, NATIVE_SETS[-1]) for check in native("asan", *FEATURE_CHECKS)),
        (run, *native("tsan", "check_threads")),
    )
    flags = "-O1 -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all"
    flags += " -DPS_ASSERTIONS -DPS_FAULT_INJECTION -fvisibility=default"
    runtime = subprocess.check_output(
        ["clang", "-print-file-name=libclang_rt.asan-x86_64.so"], text=True
    )
    # CPython leaks by design; test_memory counts our own allocations instead.
    environment = {
        "PYTHONPATH": str(extension("sanitized", flags)),
        "PYTHONMALLOC": "malloc",
        "PYSCALAR_TEST_CALLS": "10",
        "LD_PRELOAD": f"{runtime.strip()} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }
    run(
        sys.executable,
        "-c",
        "import ctypes, pyscalar; ctypes.CDLL(pyscalar._core.__file__).ps_fault_countdown",
        cwd=BUILD,
        **environment,
    )
    pytest(sys.executable, [] if long else CORE_TESTS, "-s", **environment)


def coverage(_):
    """The share of the C code's lines that the test suite reaches."""
    shutil.rmtree(BUILD / "coverage", ignore_errors=True)
    library = extension("coverage", "-O1 -fprofile-instr-generate -fcoverage-mapping")
    pytest(
        sys.executable,
        [],
        "-n=auto",
        "-k=not exported",  # the instruments export a name of their own
        PYTHONPATH=str(library),
        LLVM_PROFILE_FILE=str(BUILD / "coverage/%m.profraw"),
    )
    profile = BUILD / "coverage/all.profdata"
    run("llvm-profdata", "merge", "-o", profile, *(BUILD / "coverage").glob("*.profraw"))
    binary = library / f"pyscalar/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    run(
        "llvm-cov",
        "report",
        binary,
        *(f"-object={path}" for path in library.glob("pyscalar/lib/*")),
        f"-instr-profile={profile}",
        "--show-region-summary=false",
        ROOT / "csrc",
    )
