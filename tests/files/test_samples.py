"""Checkpoints that their owners wrote, against the values that their owners decode."""

import json

import numpy as np
import pytest
from support import assert_same, need, samples
from support.checkpoint_files import write_model

import pyscalar as ps


def each_sample():
    root = samples("checkpoints")
    need("gguf")
    return [root / name for name in json.loads((root / "manifest.json").read_text())]


def test_every_sample_decodes_exactly():
    for sample in each_sample():
        model, expected = ps.load(sample / "model"), np.load(sample / "expected.npz")
        assert set(model) == set(expected), sample.name
        for name, values in expected.items():
            actual = ps.from_literal(model[name], values.dtype).numpy()
            np.testing.assert_array_equal(actual, values, f"{sample.name} {name}", strict=True)


def test_samples_of_compressed_tensors_are_saved_as_they_were(tmp_path):
    need("safetensors")
    saved = [s for s in each_sample() if s.name.startswith(("ct_", "fp8_channel", "fp8_tensor"))]
    assert saved
    for sample in saved:
        if sample.name == "ct_int4_actorder":
            with pytest.raises(ValueError, match="reordered"):
                ps.save(tmp_path / sample.name, ps.load(sample / "model"))
            continue
        ps.save(tmp_path / sample.name, ps.load(sample / "model"))
        ours, theirs = (
            ps.load(path, raw=True) for path in (tmp_path / sample.name, sample / "model")
        )
        assert set(ours) == set(theirs)
        for name in ours:
            assert_same(ours[name], theirs[name])
        ours, theirs = ps.load(tmp_path / sample.name), ps.load(sample / "model")
        for name in theirs:
            assert_same(ps.from_literal(ours[name]), ps.from_literal(theirs[name]))


def test_no_sample_loads_without_one_of_its_parts(tmp_path):
    for sample in each_sample():
        if not (sample / "model/model.safetensors").exists():
            continue
        config = json.loads((sample / "model/config.json").read_text())
        stored = {name: t.numpy() for name, t in ps.load(sample / "model", raw=True).items()}
        optional = ("input_scale", "input_global_scale", "weight_format", "norm.weight")
        if not config["quantization_config"].get("desc_act", True):
            optional += ("g_idx",)
        for name in stored:
            if name.endswith(optional) or name.startswith("lm_head"):
                continue
            without = {key: array for key, array in stored.items() if key != name}
            shortened = {**stored, name: stored[name].ravel()[1:]}
            fits_any_shape = sample.name.endswith(("fp8_tensor", "modelopt_fp8")) and name.endswith(
                ".weight"
            )
            for arrays in [without] if fits_any_shape else [without, shortened]:
                with pytest.raises(ValueError, match=r"cannot decode 'model\.layers.*raw=True"):
                    ps.load(write_model(tmp_path, arrays, **config))
                    pytest.fail(f"{sample.name} loads with a bad {name}")
