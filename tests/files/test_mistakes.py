"""Failed downloads, and arguments that are nearly right."""

import numpy as np
import pytest
from support.checkpoint_files import write_model

import pyscalar as ps

STAND_INS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "web page": b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "empty": b"",
}


@pytest.mark.parametrize("cause", STAND_INS)
@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "model.safetensors",
        "model.safetensors.index.json",
        "model.gguf",
        "pytorch_model.bin",
    ],
)
def test_a_failed_download_is_named(tmp_path, name, cause):
    if name == "config.json":
        write_model(tmp_path, {"a": np.ones(2)})
    (tmp_path / name).write_bytes(STAND_INS[cause])
    with pytest.raises(ValueError, match=cause):
        ps.load(tmp_path)


def test_content_or_a_text_file_in_place_of_a_path(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(2))
    with pytest.raises(ValueError, match="BytesIO"):
        ps.load(path.read_bytes())
    with path.open() as text, pytest.raises(TypeError, match="binary mode"):
        ps.load(text)


def test_a_checkpoint_made_by_hand_holds_tensors():
    checkpoint = ps.Checkpoint({"a": np.ones(2), "b": [1, 2]})
    assert all(isinstance(t, ps.Tensor) for t in checkpoint.values())
    assert checkpoint["b"].tolist() == [1, 2]


def test_frombuffer_never_views_the_pointers_of_objects():
    for objects in (np.array([{}]), np.zeros(1, "i8,O")):
        with pytest.raises(TypeError, match="objects"):
            ps.frombuffer(objects, "uint8")
