"""Names the files that lie beside XLA's literals and modules, but that pyscalar does not read."""

import re

_INSTEAD = "in a folder from --xla_dump_to, the modules are the *_optimizations.txt files"

# How a file starts, and what it then is.
_KINDS = [
    (
        rb"ML\xefR",
        "MLIR bytecode, such as a StableHLO portable artifact; print the module as text, with "
        "lowered.as_text() or exported.mlir_module() in JAX, or with stablehlo-opt",
    ),
    (rb"\s*\{ lambda ", "a jaxpr, which shows no constants' values; use lowered.as_text()"),
    (rb"(?:iterations|arguments)\s*:?\s*\{", "one of run_hlo_module's files of literals"),
    (rb"; ModuleID", f"LLVM IR; {_INSTEAD}"),
    (rb"BC\xc0\xde", f"LLVM bitcode; {_INSTEAD}"),
    (rb"(?://.*\s+)*+\.version \d", f"PTX assembly; {_INSTEAD}"),
    (rb"\x7fELF", f"machine code (an ELF file); {_INSTEAD}"),
    (rb"\s*digraph\b", f"a Graphviz drawing; {_INSTEAD}"),
    (rb"\s*(?:BufferAssignment:|Total bytes used:)", f"XLA's buffer assignment; {_INSTEAD}"),
    (rb"HloLiveRange", f"XLA's list of live ranges; {_INSTEAD}"),
    (rb"Memory Space:", f"XLA's report of memory use; {_INSTEAD}"),
    (rb"xla_\w+\s*[:{]", f"a list of XLA's debug options; {_INSTEAD}"),
    (
        rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY",
        "compressed (by gzip, zstd, xz or bzip2); decompress it first",
    ),
]


def refuse_foreign(head: bytes) -> None:
    """Raises ValueError if the start of a file shows it to be of one of these kinds."""
    for start, kind in _KINDS:
        if re.match(rb"(?:\xef\xbb\xbf)?(?:%b)" % start, head):
            raise ValueError(f"pyscalar does not read this file: it is {kind}")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" in head[2:4]:
        raise ValueError("the file is UTF-16 text; save it as UTF-8")
