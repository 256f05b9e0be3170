"""Builds the extension and the C library. PYSCALAR_MOBILE=1 leaves out the smallest floats.

The package holds the core once, in lib/libpyscalar_core. The extension links that, and so does
lib/libpyscalar, which has only the public names. On Windows the extension holds the core itself.
"""

import copy
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

MOBILE = os.environ.get("PYSCALAR_MOBILE") == "1"

# None of these changes a result. The kernels run with traps off and never read errno, and
# saying so lets their loops vectorize. A fused multiply-add would round differently.
FLAGS = ["-std=c11", "-O3", "-g0", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off"]
# CFLAGS come before the flags above, and so cannot override them. These come after.
LAST_FLAGS = os.environ.get("PYSCALAR_CFLAGS", "").split()

BINDING, PUBLIC_API = "csrc/python/", "csrc/library/pyscalar.c"

WINDOWS_TARGETS = {"win-amd64": "x86_64-pc-windows-msvc", "win-arm64": "aarch64-pc-windows-msvc"}
# Before version 19, clang-cl declares only the intrinsics that a whole file is compiled for.
# Nothing in these files runs until the processor has been checked.
AVX2 = ["-mavx2", "-mf16c", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
X86_FILE_FLAGS = {"avx2.c": AVX2, "avx512.c": AVX512, "avx512_vbmi.c": [*AVX512, "-mavx512vbmi"]}
NEEDS_CLANG_CL = (
    "building pyscalar on Windows needs clang-cl: install Visual Studio Build Tools with "
    '"Desktop development with C++" and "C++ Clang tools for Windows"'
)


def on_every_core(compile_one: Callable[[str], str], sources: list[str]) -> list[str]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def find_clang_cl(platform: str) -> str:
    """On the path, or where the installers of LLVM and Visual Studio put it."""
    host = "ARM64" if platform == "win-arm64" else "x64"
    folders = [os.environ.get("PATH", "")]
    for root in filter(None, map(os.environ.get, ("ProgramFiles", "ProgramFiles(x86)"))):
        for pattern in ("LLVM/bin", f"Microsoft Visual Studio/*/*/VC/Tools/Llvm/{host}/bin"):
            folders += sorted(map(str, Path(root).glob(pattern)), reverse=True)
    if found := shutil.which("clang-cl", path=os.pathsep.join(folders)):
        return found
    raise PlatformError(NEEDS_CLANG_CL)


class ClangCl:
    """Microsoft's compiler lacks the vector types that the kernels are written in.

    clang-cl finds Microsoft's headers, libraries and linker by itself. setuptools would put those
    headers first, where they would hide Clang's own immintrin.h and stdatomic.h.
    """

    def __init__(self, platform: str, temporary: Path) -> None:
        if platform not in WINDOWS_TARGETS:
            raise PlatformError("pyscalar needs a 64-bit Python")
        target = WINDOWS_TARGETS[platform]
        self.command = [find_clang_cl(platform), f"--target={target}", "/nologo", "/MD"]
        self.file_flags = X86_FILE_FLAGS if platform == "win-amd64" else {}
        self.temporary = temporary
        self.check_headers()

    def check_headers(self) -> None:
        """LLVM alone has no C library."""
        self.temporary.mkdir(parents=True, exist_ok=True)
        (probe := self.temporary / "probe.c").write_text("#include <stdio.h>\n")
        command = [*self.command, *LAST_FLAGS, "/Zs", "--", probe]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            raise PlatformError(NEEDS_CLANG_CL)

    def run(self, arguments: list[str], subject: str) -> None:
        if subprocess.run([*self.command, *arguments], check=False).returncode:
            raise CompileError(f"clang-cl could not build {subject}")

    def compile(self, source: str, options: list[str]) -> str:
        output = self.temporary / Path(source).with_suffix(".obj")
        output.parent.mkdir(parents=True, exist_ok=True)
        flags = [f"/clang:{flag}" for flag in FLAGS + self.file_flags.get(Path(source).name, [])]
        self.run(["/c", "/O2", *options, *flags, *LAST_FLAGS, f"/Fo{output}", source], source)
        return str(output)

    def link(self, objects: list[str], library_dirs: list[str], output: Path) -> None:
        """Python's headers name its library."""
        output.parent.mkdir(parents=True, exist_ok=True)
        options = [f"/LIBPATH:{folder}" for folder in library_dirs]
        options.append(f"/IMPLIB:{self.temporary / 'unused.lib'}")
        self.run(["/LD", *LAST_FLAGS, *objects, f"/Fe{output}", "/link", *options], output.name)


class FreshParallelBuild(build_ext):
    """Compiles on every core, and always: file times cannot tell a mobile build from a full one."""

    def run(self) -> None:
        self.force = True
        super().run()

    def build_extension(self, extension: Extension) -> None:
        package = Path(self.get_ext_fullpath(extension.name)).parent
        self.copy_tree("csrc/include", str(package / "include"))
        if self.compiler.compiler_type == "msvc":
            self.build_with_clang_cl(extension)
            return
        compile_files = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            return on_every_core(lambda source: compile_files([source], **options)[0], sources)

        self.compiler.compile = compile_in_parallel
        if not self.get_ext_filename(extension.name).endswith(".pyd"):
            extension = self.build_libraries(extension, package / "lib")
        super().build_extension(extension)

    def build_libraries(self, extension: Extension, folder: Path) -> Extension:
        """Returns what is left of the extension: the binding, which links the core."""
        is_mac = self.plat_name.startswith("macosx")
        suffix, origin = (".dylib", "@loader_path") if is_mac else (".so", "$ORIGIN")
        # Calls within a library go straight to its own functions, as they would in a program.
        direct = [] if is_mac else ["-fno-semantic-interposition", "-fno-plt"]
        linker = ["-dynamiclib" if word == "-bundle" else word for word in self.compiler.linker_so]
        folder.mkdir(parents=True, exist_ok=True)

        def build(name: str, sources: list[str], *libraries: str) -> str:
            objects = self.compiler.compile(
                sources,
                output_dir=self.build_temp,
                macros=extension.define_macros,
                include_dirs=["csrc"],
                extra_postargs=[*FLAGS, *direct, "-pthread", *LAST_FLAGS],
            )
            path = folder / f"{name}{suffix}"
            naming = "-Wl,-install_name,@rpath/" if is_mac else "-Wl,-Bsymbolic,-soname,"
            options = [f"{naming}{path.name}", f"-Wl,-rpath,{origin}", *extension.extra_link_args]
            self.spawn([*linker, *objects, *libraries, "-lm", *options, "-o", str(path)])
            return str(path)

        binding = copy.deepcopy(extension)
        binding.sources = [name for name in extension.sources if name.startswith(BINDING)]
        core = build("libpyscalar_core", sorted({*extension.sources} - {*binding.sources}))
        build("libpyscalar", [PUBLIC_API], core)
        binding.extra_compile_args += direct
        binding.extra_objects = [core]
        binding.extra_link_args += [f"-Wl,-rpath,{origin}/lib"]
        return binding

    def copy_extensions_to_source(self) -> None:
        """For an editable install."""
        super().copy_extensions_to_source()
        for pattern in ("pyscalar/include/*", "pyscalar/lib/*"):
            for built in Path(self.build_lib).glob(pattern):
                target = built.relative_to(self.build_lib)
                target.parent.mkdir(exist_ok=True)
                self.copy_file(str(built), str(target))

    def build_with_clang_cl(self, extension: Extension) -> None:
        clang = ClangCl(self.plat_name, Path(self.build_temp))
        macros = [*extension.define_macros, ("NDEBUG", "1"), ("_CRT_SECURE_NO_WARNINGS", "1")]
        if sysconfig.get_config_var("Py_GIL_DISABLED"):  # Windows has one pyconfig.h for both
            macros.append(("Py_GIL_DISABLED", "1"))
        options = [f"/D{name}={value}" for name, value in macros]
        options += [f"/I{folder}" for folder in (*extension.include_dirs, *self.include_dirs)]
        objects = on_every_core(lambda source: clang.compile(source, options), extension.sources)
        clang.link(objects, self.library_dirs, Path(self.get_ext_fullpath(extension.name)))


setup(
    cmdclass={"build_ext": FreshParallelBuild},
    ext_modules=[
        Extension(
            "pyscalar._core",
            sources=sorted({path.as_posix() for path in Path("csrc").rglob("*.c")} - {PUBLIC_API}),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=[("PS_MOBILE", "1")] if MOBILE else [],
            extra_compile_args=[*FLAGS, "-fvisibility=hidden", "-pthread", *LAST_FLAGS],
            extra_link_args=["-pthread", *LAST_FLAGS],
            libraries=["m"],
        )
    ],
)
