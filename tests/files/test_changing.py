"""Files that change under a reader, and saves that meet each other or are killed."""

import contextlib
import os
import random
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from support import WINDOWS, need
from support.checkpoint_files import safetensors_bytes, write_model

import pyscalar as ps
from pyscalar._files import contents
from pyscalar._files.conventions.settings import Patterns
from pyscalar._files.formats import index

X = np.arange(500_000, dtype=np.float32)
overwrites = pytest.mark.skipif(WINDOWS, reason="Windows lets no one truncate a mapped file")


def write(path, x):
    """In place, as other programs do."""
    if path.suffix == ".npy":
        np.save(path, x)
    elif path.suffix == ".npz":
        np.savez(path, a=x, b=x)
    elif path.suffix == ".pt":
        torch = need("torch")
        torch.save({"a": torch.from_numpy(x), "b": torch.from_numpy(x)}, path)
    else:
        path.write_bytes(safetensors_bytes({"a": x, "b": x}))


@overwrites
@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors", "x.pt"])
@pytest.mark.parametrize("size", [10, X.size])
def test_a_tensor_from_a_small_file_never_changes(tmp_path, name, size):
    write(path := tmp_path / name, X[:size])
    t = ps.load(path) if name == "x.npy" else ps.load(path)["a"]
    for other in (-X[:size], X[:1]):
        write(path, other)
        assert np.array_equal(t, X[:size])


@overwrites
@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
@pytest.mark.parametrize("is_large", [False, True])
def test_taking_a_tensor_from_a_changed_file_raises(tmp_path, monkeypatch, name, is_large):
    if is_large:
        monkeypatch.setattr(contents, "COPY_BYTES", 0)
    write(path := tmp_path / name, X)
    model = ps.load(path)
    model["a"]
    write(path, X[:1])
    for key in "ab":
        with pytest.raises(ValueError, match="has changed since it was opened"):
            model[key]


def test_a_checkpoint_outlives_a_file_that_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ps.save("x.safetensors", {"a": X})
    model = ps.load("x.safetensors")
    ps.save("x.safetensors", {"a": -X})
    assert np.array_equal(model["a"], X)


@pytest.mark.parametrize("size", [10, X.size])
def test_a_flipped_bit_in_an_npz_file(tmp_path, size):
    np.savez(path := tmp_path / "x.npz", a=X[:size])
    data = bytearray(path.read_bytes())
    data[data.index(X[size - 1].tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="CRC"):
        ps.load(path)["a"]


def test_a_suffix_in_capitals(tmp_path):
    write(tmp_path / "model.SAFETENSORS", X[:3])
    assert list(ps.load(tmp_path)) == ["a", "b"]
    ps.save(tmp_path, {"c": X[:3]})
    assert os.listdir(tmp_path) == ["model.safetensors"]


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*(a|a)*\\1$", "((a{99}){99}){99}"])
def test_a_pattern_cannot_run_without_end(tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(Patterns, "SECONDS", 0.05)
    refusal = pytest.raises(ValueError, match=r"takes too long|repeats too much")
    name = "a" * 2000 + "!"
    stored = {f"{name}.weight": np.ones((2, 2), "i1"), f"{name}.weight_scale": X[:1]}
    group = {"targets": [f"re:{pattern}"], "weights": {"num_bits": 8}}
    write_model(tmp_path, stored, {"config_groups": {"g": group}, "format": "int-quantized"})
    # The first is known for stalling Python's `re`, and may be either answered or refused.
    with contextlib.suppress(ValueError) if pattern == "(a+)+$" else refusal:
        assert ps.load(tmp_path)[f"{name}.weight"].is_quantized


def version(n):
    """Odd ones are quantized, so that config.json changes too."""
    x = np.full((2, 2), 448 << n, np.float32)
    return {f"{name}.weight": ps.quantize(x, "fp8") if n % 2 else x for name in "abcd"}


def version_in(folder):
    (value,) = {ps.item(t, 0, 0) for t in ps.load(folder).values()}
    return int(value // 448).bit_length() - 1


@pytest.mark.parametrize("new", [1, 2])
def test_a_load_during_a_save_gives_one_version(tmp_path, monkeypatch, new):
    ps.save(tmp_path, version(0), max_shard_size=1)
    read_shard, saves = index._read_shard, [new]

    def save_meanwhile(request, path):
        if "00003-of" in path.name and saves:
            ps.save(tmp_path, version(saves.pop()), max_shard_size=1)
        return read_shard(request, path)

    monkeypatch.setattr(index, "_read_shard", save_meanwhile)
    assert version_in(tmp_path) == new


def test_one_of_simultaneous_saves_wins_whole(tmp_path):
    def save(n):
        start.wait()
        ps.save(folder, version(n), max_shard_size=1)
        done.append(n)

    for attempt in range(12):
        folder, start, done = tmp_path / str(attempt // 3), threading.Barrier(3), []
        threads = [threading.Thread(target=save, args=[n]) for n in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert len(done) == 3 and version_in(folder) in done
        assert len(os.listdir(folder)) == 5 + version_in(folder) % 2


SAVES_FOR_EVER = """
import itertools, sys, pyscalar as ps
from pyscalar._cli.main import main

how, out, *sources = sys.argv[1:]
for source, size in itertools.cycle(zip(sources * 3, ["1", "1", "1", "1GB", "1GB", "1"])):
    if how == "save":
        ps.save(out, dict(ps.load(source)), max_shard_size=size)
    else:
        assert main(["convert", source, out, "--max-shard-size", size]) == 0
    print(flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["save", "convert"])
def test_a_kill_at_any_moment_leaves_one_whole_model(tmp_path, how):
    sources, out = [tmp_path / str(n) for n in (0, 1)], tmp_path / "out"
    for n, folder in enumerate(sources):
        ps.save(folder, version(n))
    ps.save(out, version(0))
    seen, midway = set(), 0
    for _ in range(int(os.environ.get("PYSCALAR_KILLS", 12))):
        command = [sys.executable, "-c", SAVES_FOR_EVER, how, out, *sources]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            assert child.stdout.readline() and child.stdout.readline()  # all is now imported
            time.sleep(random.uniform(0, 0.15))
            assert child.poll() is None
            child.kill()
        assert len(ps.load(out)) == 4
        seen.add(version_in(out))
        midway += any(name.startswith("pyscalar-") for name in os.listdir(out))
    print(f"{midway} kills came while the files were being replaced")
    assert seen <= {0, 1}
    ps.save(out, version(0))
    assert os.listdir(out) == ["model.safetensors"]
