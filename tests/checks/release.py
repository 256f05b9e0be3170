"""The settings for a release, held against the validators of the tools that read them."""

import re
import sys
import tempfile
import tomllib
from pathlib import Path

from .running import ROOT, require, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
WORKFLOW = ROOT / ".github/workflows/wheels.yml"
# The workflow's runners: cibuildwheel's names for their system, processor and wheels.
RUNNERS = [
    ("linux", "x86_64", "manylinux_x86_64"),
    ("linux", "aarch64", "manylinux_aarch64"),
    ("windows", "AMD64", "win_amd64"),
    ("macos", "arm64", "macosx_arm64"),
    ("macos", "x86_64", "macosx_x86_64"),
]


def release(_):
    """The settings and the workflows are valid, and select the wheels that they should."""
    run(sys.executable, "-m", "validate_pyproject", "pyproject.toml")
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder, "tools")
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            tools,
            "-c",
            "conda-forge",
            "actionlint",
            "shellcheck",
        )
        run(
            "actionlint",
            "-verbose",
            *WORKFLOW.parent.iterdir(),
            quiet=True,
            PATH=str(tools / "bin"),
        )

    (pin,) = re.findall(r"cibuildwheel==\S+", WORKFLOW.read_text(encoding="utf-8"))
    require(pin in PROJECT["project"]["optional-dependencies"]["verify"], f"{pin} is not checked")
    minors = re.findall(r"Python :: 3\.(\d+)", str(PROJECT["project"]["classifiers"]))
    for system, processor, tag in RUNNERS:
        options = ["--print-build-identifiers", "--platform", system, "--archs", processor]
        selected = run(sys.executable, "-m", "cibuildwheel", *options, quiet=True).split()
        require(selected == [f"cp3{n}-{tag}" for n in minors], f"cibuildwheel selects {selected}")
