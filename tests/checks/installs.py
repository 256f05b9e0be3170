"""The wheel, the sdist and a git URL, each installed and used as a new user would."""

import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from fnmatch import fnmatch
from pathlib import Path
from subprocess import check_output

import pyscalar as ps

from .release import PROJECT
from .running import ROOT, pytest, require, run, together

OLDEST = ["numpy==2.0.0", "ml_dtypes==0.6.0", "protobuf==5.26.0", "safetensors==0.8.0"]
TEST_TOOLS = ["pytest", "hypothesis", "gfloat", "protobuf"]
BUILT = ["pyscalar/_core.*.so", "pyscalar/lib/libpyscalar*.so", "pyscalar/include/pyscalar.h"]
# What tools leave in a maintainer's checkout, and no release should hold.
LITTER = [
    "docs/.ipynb_checkpoints/tutorial-checkpoint.ipynb",
    "pyscalar/_core.cp311-win_amd64.pyd",
    "tests/.hypothesis/constants/0123",
    "tests/__pycache__/support.cpython-311.pyc",
]


def build_release(clone, folder):
    """Runs the maintainer's command in a used checkout, and returns the sdist and the wheel."""
    for name in LITTER:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch()
    run(clone / ".ci/wheel", folder, quiet=True)
    (sdist,) = folder.glob("*.tar.gz")
    (wheel,) = folder.glob(f"*-manylinux_2_28_{platform.machine()}.whl")
    run(sys.executable, "-m", "twine", "--no-color", "check", "--strict", sdist, wheel)
    return sdist, wheel


def check_contents(label, held, wanted, generated):
    """An archive holds the wanted files, and beside them only those that match `generated`."""
    made = {name for name in held if any(fnmatch(name, pattern) for pattern in generated)}
    require(held - made == wanted, f"the {label} gained or lost {sorted((held - made) ^ wanted)}")
    print(f"the {label} holds {len(wanted)} files of the repository and {len(made)} generated ones")


def check_archives(clone, sdist, wheel):
    tracked = check_output(["git", "ls-files"], cwd=clone, text=True).splitlines()
    with tarfile.open(sdist) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    wanted = {name for name in tracked if not name.startswith(".")}
    check_contents("sdist", held, wanted, ["PKG-INFO", "setup.cfg", "pyscalar.egg-info/*"])
    with zipfile.ZipFile(wheel) as archive:
        held = {member.filename for member in archive.infolist() if not member.is_dir()}
    wanted = {name for name in tracked if name.startswith("pyscalar/")}
    check_contents("wheel", held, wanted, [*BUILT, "*.dist-info/*"])


def unpack_tests(sdist, folder):
    """Leaves in `folder` what cibuildwheel gives the tests, so they cannot import the source."""
    shutil.unpack_archive(sdist, folder, filter="data")
    (source,) = folder.iterdir()
    for name in PROJECT["tool"]["cibuildwheel"]["test-sources"]:
        (source / name).rename(folder / name)
    shutil.rmtree(source)


class Environment:
    """A fresh virtual environment, whose commands run in its own folder."""

    def __init__(self, folder, python=sys.executable):
        run(python, "-m", "venv", folder)
        self.folder = folder
        self.python = folder / "bin/python"

    def run(self, *command, **environment):
        """By default, the path has no compiler, nor anything else from outside."""
        environment = {"PATH": str(self.python.parent), "PYTHONPATH": ""} | environment
        return run(*command, cwd=self.folder, quiet=True, label=self.folder.name, **environment)

    def install(self, *arguments, **environment):
        options = ["-qq", "--no-cache-dir", "--no-compile"]
        self.run("pip", "install", *options, *arguments, **environment)

    def build(self, *arguments, **environment):
        """Installs with this machine's compilers on the path."""
        self.install(*arguments, PATH=f"{self.python.parent}:{os.environ['PATH']}", **environment)

    def extension(self):
        (path,) = self.folder.glob("lib/*/site-packages/pyscalar/_core*.so")
        return path

    def isa(self, *runner):
        code = "import pyscalar; print(pyscalar.config()['isa'])"
        return self.run(*runner, self.python, "-c", code).split()[-1]

    def use(self):
        """The README's main job and its examples, and then the command."""
        readme = ROOT / "README.md"
        main_job = re.search(r"bin/python (docs/\S+)$", readme.read_text(encoding="utf-8"), re.M)[1]
        table = self.run("python", ROOT / main_job)
        require(set(ps.schemes) <= set(table.split()), f"the main job printed {table}")
        self.run("python", "-m", "doctest", readme)
        require(self.isa() == ps.config()["isa"], "this build does not use the processor's SIMD")

        (metadata,) = self.folder.glob("lib/*/site-packages/pyscalar-*.dist-info")
        said = self.run("pyscalar", "--version").split()
        require(said == metadata.stem.split("-") == ["pyscalar", ps.__version__], f"version {said}")
        self.run("python", "-c", "import numpy; numpy.save('a.npy', [0.5, 1.25, -3.0])")
        self.run("pyscalar", "convert", "a.npy", "b.safetensors", "--dtype", "bfloat16")
        require("bfloat16" in self.run("pyscalar", "show", "b.safetensors"), "nothing converted")
        self.run("pyscalar", "diff", "b.safetensors", "a.npy")

    def test(self, folder, names):
        settings = {"PYTHONPATH": "", "PYSCALAR_TEST_PEERS": "0"}
        pytest(self.python, names, cwd=folder, label=self.folder.name, **settings)
        n_bytes = sum(path.stat().st_size for path in self.extension().parent.rglob("*.so"))
        print(f"{self.folder.name}: the extension and the libraries have {n_bytes} bytes")


def installs(long):
    """Fresh environments outside the checkout. PYSCALAR_PYTHONS lists more interpreters to try."""
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        clone, tests = folder / "clone", folder / "tests"
        run("git", "clone", "-q", ROOT, clone)
        sdist, wheel = build_release(clone, folder / "dist")
        check_archives(clone, sdist, wheel)
        unpack_tests(sdist, tests)

        def from_wheel():
            """With the oldest dependencies, whose NumPy still runs on the first x86-64."""
            user = Environment(folder / "wheel")
            user.install("--only-binary=:all:", f"{wheel}[test]", *OLDEST)
            user.use()
            for library in user.extension().parent.rglob("*.so"):
                dynamic = check_output(["readelf", "--dynamic", library], text=True)
                folders = ":".join(re.findall(r"PATH\).*\[(.*)\]", dynamic)).split(":")
                require(not any(f.startswith("/") for f in folders), f"{library} names {folders}")
            if platform.machine() == "x86_64":
                emulator = [shutil.which("qemu-x86_64"), "-cpu", "qemu64"]
                require(user.isa(*emulator) == "portable", "SIMD on a processor without it")
                user.run(*emulator, user.python, "-m", "doctest", ROOT / "README.md")
            user.test(tests, [] if long else ["tensor", "scalars", "xla_proto", "docs", "c_api"])

        def from_sdist(name="sdist", python=sys.executable, whole=long):
            user = Environment(folder / name, python)
            user.build(f"{sdist}[test]" if whole else sdist)
            user.use()
            if whole:
                user.test(tests, [])

        def from_git():
            user = Environment(folder / "git")
            user.build(f"git+{clone.as_uri()}", *TEST_TOOLS, CC="clang")
            user.use()
            user.test(tests, [] if long else ["casts"])

        def mobile():
            user = Environment(folder / "mobile")
            user.build(sdist, *TEST_TOOLS, PYSCALAR_MOBILE="1")
            user.run("python", "-c", "import pyscalar; assert pyscalar.config()['mobile']")
            user.test(tests, ["mobile"])

        others = filter(None, os.environ.get("PYSCALAR_PYTHONS", "").split(os.pathsep))
        together(
            *((call,) for call in (from_git, from_wheel, mobile, from_sdist)),
            *((from_sdist, f"python-{i}", python, True) for i, python in enumerate(others)),
        )
