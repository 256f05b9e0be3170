"""The command as a shell meets it: help, pipes, terminals and signals."""

import doctest
import os
import re
import shlex
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, WINDOWS, linux_only, need, plain_build, run_python

import pyscalar as ps
from pyscalar._cli import main

COMMAND = [sys.executable, "-m", "pyscalar"]


@pytest.mark.parametrize("command", ["", "show", "diff", "convert"])
def test_help_has_examples_that_parse(pyscalar, command):
    status, out, _ = pyscalar(f"{command} --help")
    examples = re.findall(r"^  pyscalar (.*?)(?:   .*)?$", out, re.MULTILINE)
    assert status == 0 and len(examples) >= 3
    for name, *arguments in map(shlex.split, examples):
        main._command_parser(name).parse_args(arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show", "required: FILE"),
        ("junk.bin", "no command 'junk.bin'; choose from show, diff, convert"),
        ("dif a b", "did you mean 'diff'"),
        ("show junk.bin --raw-dtype int4", "needs --shape"),
        ("show missing", "missing: No such file or directory"),
        ("show junk.bin", "junk.bin: .*no format.*give --raw-dtype"),
        ("show junk.bin --shape 2", "needs --raw-dtype"),
        ("show junk.bin --raw-dtype int8 --shape 2,-1", "lengths such as 2,3"),
        ("show .", "no weights|junk.bin"),
        ("diff junk.bin", "required: EXPECTED"),
        ("diff - -", "standard input"),
        ("diff a b --ulps x", "--ulps"),
    ],
)
def test_errors_are_one_line(pyscalar, arguments, message):
    Path("junk.bin").write_bytes(bytes(7))
    status, out, err = pyscalar(arguments)
    assert (status, out) == (2, "") and re.fullmatch(f"pyscalar: .*({message}).*\n", err), err


def test_version(pyscalar):
    assert pyscalar("--version") == (0, f"pyscalar {ps.__version__}\n", "")
    assert "--version" in pyscalar("--help").out


def test_no_arguments(pyscalar):
    status, out, err = pyscalar("")
    assert (status, out) == (2, "") and "examples:" in err


def test_a_closed_pipe_keeps_the_status_and_says_nothing(pyscalar):
    np.save("a.npy", [1.0])
    np.save("b.npy", [2.0])
    reader, writer = os.pipe()
    os.close(reader)
    for arguments, status in [("show a.npy", 0), ("diff a.npy b.npy", 1)]:
        done = subprocess.run([*COMMAND, *arguments.split()], stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (status, b"")
    os.close(writer)


def test_closed_standard_error_changes_nothing_else(pyscalar, monkeypatch):
    np.save("a.npy", [1.0])
    arguments = "diff a.npy a.npy --json --exclude typo"
    expected = pyscalar(arguments).out
    with monkeypatch.context() as patch:  # undone while the capture is still open
        patch.setattr(sys, "stderr", None)
        assert pyscalar(arguments) == (0, expected, "")


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(pyscalar, monkeypatch):
    monkeypatch.setattr(main.show, "run", lambda _: warnings.warn("mind", stacklevel=1) or (0, []))
    assert pyscalar("show a.npy") == (0, "", "pyscalar: mind\n")


@linux_only
@plain_build
def test_a_cap_on_address_space_is_named(pyscalar):
    code = """
        import re, resource
        from pyscalar._cli.main import main
        used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), resource.RLIM_INFINITY))
        assert main(["show", "a.npy"]) == 2
    """
    np.lib.format.open_memmap("a.npy", "w+", "u1", (200 << 20,))
    done = run_python(code, check=False)
    assert done.returncode == 0 and "ulimit -v" in done.stderr


def test_standard_input_and_a_narrow_encoding(pyscalar):
    ps.save("a.npz", {"é": np.ones(1)})
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    data = Path("a.npz").read_bytes()
    assert b"\\xe9" in subprocess.check_output([*COMMAND, "show", "-"], input=data, env=environment)


@pytest.mark.parametrize("arguments", ["diff a.npy a.npy", "convert a.npy b.npy --dtype float16"])
def test_output_may_go_to_the_null_device(pyscalar, arguments):
    np.save("a.npy", np.ones(1000))
    with open(os.devnull, "w") as null:
        subprocess.run([*COMMAND, *arguments.split()], stdout=null, stderr=null, check=True)


@pytest.mark.skipif(WINDOWS, reason="Python has no pseudo-terminals on Windows")
@pytest.mark.parametrize("arguments", ["diff a.npy a.npy", "convert a.npy b.npy --dtype float16"])
def test_a_terminal_shows_progress(pyscalar, arguments):
    need("tqdm")
    np.save("a.npy", np.ones(1000))
    ours, theirs = os.openpty()
    command, shown = [*COMMAND, *arguments.split()], b""
    # macOS drops what is unread when a terminal closes, so this reads while the command runs.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as running:
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert running.returncode == 0
    assert b"0%|" in shown and b"/1.00k" in shown
    assert pyscalar(arguments).err == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, 0])
def test_a_signal_or_a_kill_leaves_the_old_output(pyscalar, number):
    code = """
        import os, signal, sys
        from pyscalar._cli.main import main
        from pyscalar._files.conversion import tensors

        def boxes(shape, _):
            yield (range(1),)
            if sys.argv[1] == "0":
                os._exit(9)  # as a kill does, with no cleaning up
            signal.raise_signal(int(sys.argv[1]))
            yield (range(1, 2),)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        tensors.boxes = boxes
        sys.exit(main("convert a.npy old.npy --dtype float16".split()))
    """
    np.save("a.npy", [1.0, 2.0])
    np.save("old.npy", [7])
    done = run_python(code, int(number), check=False)
    assert np.load("old.npy").tolist() == [7]
    if number:
        assert done.returncode == 128 + number and sorted(os.listdir()) == ["a.npy", "old.npy"]
        assert done.stderr == ("pyscalar: interrupted\n" if number == signal.SIGINT else "")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux leaves maps out of RLIMIT_DATA")
@plain_build
def test_a_tensor_larger_than_memory(pyscalar):
    code = """
        import re, resource
        from pyscalar._cli.main import main
        used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_DATA, (used + (120 << 20), resource.RLIM_INFINITY))
        assert main("convert a.npy b.safetensors --dtype bfloat16".split()) == 0
        assert main("diff b.safetensors a.npy".split()) == 0
        assert main("diff c.bin a.npy --raw-dtype float16".split()) == 1
        assert main("diff c.bin a.npy --raw-dtype float16 --shape 140000000".split()) == 1
    """
    np.lib.format.open_memmap("a.npy", "w+", "f2", (140_000_000,))[-1] = 3
    np.memmap("c.bin", "f2", "w+", shape=140_000_000)[-1] = 4
    run_python(code, PYSCALAR_NUM_THREADS="1")
    assert ps.item(ps.load("b.safetensors")["array"], -1) == 3
    os.remove("b.safetensors")


def test_the_manuals_examples(pyscalar):
    """Runs the page's Python to make its files, and then each command, whose output must match."""
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, {})
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    commands = re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", sessions, re.MULTILINE)
    assert len(commands) > 8
    status = None
    for command, expected in commands:
        if command == "echo $?":
            said = f"{status}\n"
        else:
            status, out, err = pyscalar("", *shlex.split(command)[1:])
            said = err + out
        assert doctest.OutputChecker().check_output(expected, said, doctest.ELLIPSIS), (
            command + said
        )


@pytest.mark.skipif(WINDOWS, reason="Windows has no status for a process that a signal ended")
def test_ctrl_c_while_numpy_loads():
    code = """
        import runpy, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press(event, arguments):
            if event == "import" and arguments[0] == "numpy._core.multiarray":
                signal.raise_signal(signal.SIGINT)
        sys.addaudithook(press)
        runpy.run_module("pyscalar", run_name="__main__")
    """
    done = run_python(code, check=False)
    assert done.returncode == -signal.SIGINT and "ImportError" not in done.stderr  # 130 in a shell
