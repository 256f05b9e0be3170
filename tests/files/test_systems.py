"""Files in use, odd names and killed saves, on which Windows and macOS differ from Linux."""

import errno
import os
import stat
from pathlib import Path

import pytest
from support import WINDOWS, assert_same, random_array, run_python

import pyscalar as ps
from pyscalar._files.saving import staging

A, B = random_array("float32", (4, 6)), random_array("float32", (4, 6), 1)
TARGETS = {"x.safetensors": None, "x.npz": None, "folder": None, "shards": 1}

each_target = pytest.mark.parametrize("target", TARGETS)
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows keeps an open file in place")


def save(path, a, b):
    ps.save(path, {"a": a, "b": b}, max_shard_size=TARGETS[path.name])


def hidden(folder):
    return list(folder.rglob(".*"))


@each_target
def test_a_replaced_file_goes_with_its_last_tensor(tmp_path, target):
    save(path := tmp_path / target, A, B)
    held = []
    for _ in range(3):
        held.append(model := ps.load(path))
        save(path, model["b"], model["a"])
    assert_same(ps.load(path)["a"], B)
    assert [model["a"].tobytes() for model in held] == [A.tobytes(), B.tobytes(), A.tobytes()]
    del held, model
    assert not hidden(tmp_path)


@each_target
def test_a_replaced_file_goes_when_python_ends(tmp_path, target):
    save(path := tmp_path / target, A, B)
    code = """
        import sys, pyscalar as ps
        model = ps.load(sys.argv[1])
        ps.save(sys.argv[1], {"a": model["b"]})
    """
    assert run_python(code, path).stderr == ""
    assert_same(ps.load(path)["a"], B)
    assert not hidden(tmp_path)


@each_target
def test_a_bad_download_can_be_deleted_while_its_error_is_handled(tmp_path, target):
    save(path := tmp_path / target, A, B)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    last = max(file for file in files if file.suffix != ".json")
    last.write_bytes(last.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated") as caught:
        ps.load(path)
    for file in files:
        file.unlink()
    assert caught.value.__traceback__ and not path.is_file()


def test_a_file_that_another_process_has_loaded_is_replaced(tmp_path):
    save(path := tmp_path / "x.safetensors", A, B)
    model = ps.load(path)
    run_python("import sys, pyscalar as ps; ps.save(sys.argv[1], {'c': [1]})", path)
    assert list(ps.load(path)) == ["c"]
    assert_same(model["a"], A)
    del model
    ps.save(tmp_path / "other.npy", A)
    assert not hidden(tmp_path)


@each_target
def test_a_read_only_file_is_replaced_and_stays_so(tmp_path, target):
    save(path := tmp_path / target, A, B)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    for file in files:
        file.chmod(stat.S_IREAD)
    save(path, B, A)
    assert_same(ps.load(path)["a"], B)
    assert not hidden(tmp_path) and not any(file.stat().st_mode & stat.S_IWRITE for file in files)


@windows_only
@each_target
def test_a_file_that_stays_open_is_named_and_left(tmp_path, target):
    save(path := tmp_path / target, A, B)
    last = max(file for file in tmp_path.rglob("*") if file.is_file())
    with last.open("rb"), pytest.raises(PermissionError, match=last.name):
        save(path, B, A)
    assert_same(ps.load(path)["a"], A)
    assert not hidden(tmp_path)


@windows_only
def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    save(path := tmp_path / "x.npz", A, B)
    with path.open("rb") as file:
        monkeypatch.setattr("time.sleep", lambda _: file.close())
        save(path, B, A)
    assert_same(ps.load(path)["a"], B)


@each_target
def test_the_next_save_clears_up_after_a_killed_one(tmp_path, target):
    save(path := tmp_path / target, A, B)
    code = """
        import os, sys
        from pyscalar._files import saving
        saving.write(sys.argv[1], {"a": [1]}, progress=lambda _: os._exit(9))
    """
    assert run_python(code, path, check=False).returncode == 9
    assert_same(ps.load(path)["a"], A)
    assert hidden(tmp_path)
    save(path, B, A)
    assert not hidden(tmp_path)


def test_a_save_under_way_is_left_alone(tmp_path):
    with staging.stage_in(tmp_path) as stage:
        (stage / "draft").touch()
        run_python("import sys, pyscalar as ps; ps.save(sys.argv[1], [1])", tmp_path / "a.npy")
        ps.save(tmp_path / "b.npy", A)
        assert (stage / "draft").exists()
    assert not hidden(tmp_path)


@each_target
def test_a_path_outside_ascii(tmp_path, target):
    (folder := tmp_path / "modèle 模型 [1]").mkdir()
    save(folder / target, A, B)
    save(folder / target, B, A)
    assert_same(ps.load(str(folder / target))["a"], B)


def test_a_last_slash_means_a_folder(tmp_path):
    ps.save(f"{tmp_path}/x.npz/", {"a": A})
    assert (tmp_path / "x.npz/model.safetensors").is_file()


def test_an_index_may_name_a_file_in_another_case(tmp_path):
    ps.save(tmp_path / "Model.safetensors", {"a": A})
    index = '{"weight_map": {"a": "Model.safetensors"}}'
    (tmp_path / "model.safetensors.index.json").write_text(index)
    ps.save(tmp_path, {"b": B})
    assert os.listdir(tmp_path) == ["model.safetensors"] and list(ps.load(tmp_path)) == ["b"]


def test_json_is_the_same_on_every_system(tmp_path):
    save(tmp_path / "shards", A, B)
    assert b"\r" not in (tmp_path / "shards/model.safetensors.index.json").read_bytes()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_an_os_error_with_its_number_and_file():
    with pytest.raises(OSError) as caught, staging.drafting(Path("/dev/full"), Path("x")) as file:
        file.write(b"data")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, "x")
