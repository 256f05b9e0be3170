"""Builds the extension. PYSCALAR_MOBILE=1 leaves out the floats of 8 bits and fewer."""

import os
from concurrent.futures import ThreadPoolExecutor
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


class FreshParallelBuild(build_ext):
    """Compiles on every core, and always: file times cannot tell a mobile build from a full one."""

    def run(self) -> None:
        self.force = True
        super().run()

    def build_extension(self, extension: Extension) -> None:
        compile_files = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_files([source], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": FreshParallelBuild},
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
