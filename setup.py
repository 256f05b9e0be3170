"""Builds the extension. PYSCALAR_MOBILE=1 leaves out the floats of 8 bits and fewer."""

import os
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MOBILE = os.environ.get("PYSCALAR_MOBILE") == "1"

# None of these changes a result. The kernels run with traps off and never read errno, and
# saying so lets their loops vectorize. A fused multiply-add would round differently.
FLAGS = [
    "-std=c11",
    "-O3",
    "-g0",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-ffp-contract=off",
    "-fvisibility=hidden",
]
# CFLAGS come before the flags above, and so cannot override them. These come after.
LAST_FLAGS = ["-pthread", *os.environ.get("PYSCALAR_CFLAGS", "").split()]


class FreshBuild(build_ext):
    """Always compiles, since file times cannot tell a mobile build from a full one."""

    def run(self) -> None:
        self.force = True
        super().run()


setup(
    cmdclass={"build_ext": FreshBuild},
    ext_modules=[
        Extension(
            "pyscalar._core",
            sources=sorted(str(path) for path in Path("csrc").rglob("*.c")),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=[("PS_MOBILE", "1")] if MOBILE else [],
            extra_compile_args=FLAGS + LAST_FLAGS,
            extra_link_args=LAST_FLAGS,
            libraries=["m"],
        )
    ],
)
