"""Decides what becomes of each tensor and file, and refuses before anything is written."""

import errno
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ... import _core
from ..._core import CastOptions
from ..._quant.schemes import RECIPES
from .. import folders, linear_layers, saving
from ..checkpoint import Checkpoint, Entry, Origin, Progress
from ..conventions import compressed_tensors, settings
from ..listing import size_text
from ..saving.folder import Extras
from ..scales import is_scale
from . import architectures, tensors
from .source import Source, model_folder

SCHEMES = tuple(name for name, row in RECIPES.items() if row in compressed_tensors.WRITTEN)

_MODEL_DTYPES = ("float16", "bfloat16", "float32", "float64")
_DTYPE_KEYS = ("dtype", "torch_dtype")  # of config.json, since and before transformers 4.56
# Rounding these changes which experts are chosen, or how fast a state decays.
_SENSITIVE = re.compile(
    r"(^|\.)(e_score_correction_bias|expert_bias|gate\.bias|A_log|dt_bias|inv_freq)$"
)
# These are float32 on purpose if the rest of the model is not.
_OFTEN_SENSITIVE = re.compile(r"(^|\.)((gate|router)\.(weight|bias)|sinks)$")
_RAISE = CastOptions(None, "raise")


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _set_dtype(config: dict[str, Any], name: str) -> None:
    config.update({key: name for key in _DTYPE_KEYS if key in config})
    for key, part in config.items():
        if key.endswith("_config") and isinstance(part, dict):
            _set_dtype(part, name)


def _listed(names: Collection[str]) -> str:
    """Every name. In a long list, those that differ only in their numbers are written once."""
    if len(names) <= 32:
        return ", ".join(names)
    counts = Counter(re.sub(r"(?<=\.)\d+(?=\.)", "*", name) for name in names)
    return ", ".join(f"{pattern} ({count})" for pattern, count in counts.items())


class Plan:
    """What will be written to `out`. At first that is `checkpoint`, from `source`, as it is.

    One of `cast` and `quantize` may change that, and `check` then checks the whole.
    """

    def __init__(self, checkpoint: Checkpoint, source: Path, out: str) -> None:
        if not checkpoint:
            raise ValueError("the file holds no tensors to convert")
        self.checkpoint, self.out = checkpoint, out
        self.notes: list[str] = []  # what the user should be told of the plan
        self._entries = checkpoint._entries
        self._origin = checkpoint._origin or Origin({}, [], None, [], [])
        self._floats = {n: e for n, e in self._entries.items() if e.scheme or e.dtype.kind == "f"}
        self._changed: dict[str, Entry] = {}
        self._form = saving.format_of(out)
        folder = None if self._form else model_folder(source)
        self._source = Source(folder, checkpoint, Path(out)) if folder else None
        self._config = self._source.config if self._source else {}
        self._stem = folders.stem_of(checkpoint._files)

    def cast(self, names: Collection[str], dtype: _core.dtype, options: CastOptions) -> None:
        """Has the float and quantized tensors among `names` converted to `dtype`."""
        chosen = {name: self._floats[name] for name in names if name in self._floats}
        if not chosen:
            self.notes.append("there is no float or quantized tensor to convert")
        total = _size(self._floats.values())
        wide = [name for name, entry in self._floats.items() if entry.kind == "float32"]
        is_narrow = 2 * _size(self._floats[name] for name in wide) < total
        kept = [
            n for n in wide if _SENSITIVE.search(n) or (is_narrow and _OFTEN_SENSITIVE.search(n))
        ]
        kept = [name for name in kept if dtype.bits < 32 and name in chosen]
        for name in kept:
            del chosen[name]
        if kept:
            self.notes.append(f"these stay float32, since models depend on that: {_listed(kept)}")
        for name, entry in chosen.items():
            if entry.scheme or entry.dtype is not dtype or options.overflow == "saturate":
                self._changed[name] = tensors.cast(name, entry, dtype, options)
        # transformers casts every weight to the dtype in config.json, so that follows the majority.
        if self._config and 2 * _size(chosen.values()) > total and dtype.name in _MODEL_DTYPES:
            self._state_dtype(dtype.name)

    def _state_dtype(self, name: str) -> None:
        if self._stem == "model" and not self._config.keys() & _DTYPE_KEYS:
            self._config["dtype"] = name
        _set_dtype(self._config, name)

    def _model_dtype(self) -> _core.dtype:
        stated = [self._config.get(key) for key in _DTYPE_KEYS]
        return _core.dtype(next((name for name in stated if name in _MODEL_DTYPES), "float32"))

    def _weights_for(self, names: Collection[str], scheme: str) -> list[str]:
        shapes = {name: entry.shape for name, entry in self._floats.items()}
        if fused := [name for name in linear_layers.fused_experts(shapes) if name in names]:
            raise ValueError(
                f"{fused[0]!r} holds all of a layer's experts, and compressed-tensors stores only "
                "matrices; most of the model would stay unquantized"
            )
        every = linear_layers.linear_weights(shapes, self._config)
        linear = [name for name in every if name in names]
        if not linear:
            raise ValueError("found no weight of a linear layer to quantize")
        group = RECIPES[scheme].block
        ragged = {n: None for n in linear if isinstance(group, int) and shapes[n][1] % group}
        if first := next(iter(ragged), None):
            cause = (
                f"{scheme} needs rows of whole groups of {group}, "
                f"but {first!r} has rows of {shapes[first][1]}"
            )
            if len(ragged) == len(linear):
                raise ValueError(f"no weight can be quantized: {cause}")
            self.notes.append(f"{len(ragged)} of {len(linear)} weights stay unquantized: {cause}")
        chosen = dict.fromkeys(name for name in linear if name not in ragged)
        if model_type := self._config.get("model_type"):
            architectures.check(str(model_type), scheme, every, chosen)
        return list(chosen)

    def quantize(self, names: Collection[str], scheme: str, options: CastOptions) -> None:
        """Has the linear layers' weights among `names` quantized, and the others made plain."""
        if scheme not in SCHEMES:
            cause = "a model folder cannot hold" if scheme in RECIPES else "there is no scheme"
            raise ValueError(f"{cause} {scheme!r}; choose from {', '.join(SCHEMES)}")
        if self._form:
            raise ValueError(
                f"{self._form.suffixes[0]} cannot describe quantized weights; write a model folder"
            )
        if self._stem != "model":
            raise ValueError(
                f"the library that reads {self._stem} files cannot load them quantized"
            )
        if calibrated := [name for name in self._origin.activations if is_scale(name)]:
            raise ValueError(
                f"{calibrated[0]!r} was calibrated for the old weights, and would be lost; to do "
                "without it, convert the model with --dtype first"
            )
        for group in linear_layers.fused_groups(self._weights_for(names, scheme)):
            entries = {name: self._entries[name] for name in group}
            self._changed.update(tensors.quantized(entries, RECIPES[scheme], options))
        for name in names:
            if self._entries[name].scheme and name not in self._changed:
                entry = self._entries[name]
                self._changed[name] = tensors.cast(name, entry, self._model_dtype(), _RAISE)
        # Where the scales have a dtype of their own, compressed-tensors makes bfloat16 weights.
        is_bfloat16 = self._model_dtype() is _core.bfloat16
        if RECIPES[scheme].scales and self._config.get("model_type") and not is_bfloat16:
            self._state_dtype("bfloat16")
            self.notes.append(f"config.json now says bfloat16, the only dtype that runs {scheme}")

    def _widen_small_integers(self) -> None:
        """XLA's files have integers of less than a byte, which no output format holds."""
        kinds = set()
        for name, entry in self._entries.items():
            if not entry.scheme and entry.dtype.kind in "iu" and entry.dtype.bits < 8:
                wider = _core.int8 if entry.dtype.kind == "i" else _core.uint8
                self._changed[name] = tensors.cast(name, entry, wider, _RAISE)
                kinds.add(entry.kind)
        if kinds:
            listed = ", ".join(sorted(kinds))
            self.notes.append(f"no output format holds {listed}, so those tensors get 8 bits")

    def _keeps_quantization(self) -> bool:
        """Whether the source's settings still apply. If not, says what is lost, or refuses."""
        origin, changed = self._origin, self._changed
        if (
            changed
            and not self.checkpoint._origin
            and settings.replaced(self._config, None) != self._config
        ):
            raise ValueError("--raw gives codes and scales, which make no model once converted")
        is_intact = not any(e.scheme or self._entries[name].scheme for name, e in changed.items())
        if is_intact and not self._form and (origin.activations or origin.transforms):
            return True
        if origin.transforms:
            raise ValueError(
                f"the weights work only together with {origin.transforms[0]!r}, which the output "
                "would lack; pyscalar.load gives them as they are stored"
            )
        if origin.activations and any(
            e.scheme and n not in changed for n, e in self._entries.items()
        ):
            raise ValueError(
                f"the weights that stay quantized would lose {origin.activations[0]!r}; convert "
                "all of them, with no --include or --exclude"
            )
        lost = dict.fromkeys([*origin.activations, *origin.unlisted])
        if lost:
            self.notes.append(f"left out with the old quantization: {_listed(lost)}")
        return not changed and not self.checkpoint._origin

    def _extras(self, keeps_quantization: bool) -> Extras:
        origin = self.checkpoint._origin if keeps_quantization else None
        if not (source := self._source):
            return Extras(stem=self._stem, origin=origin)
        if source.left_behind:
            self.notes.append(
                f"other copies of the weights stay behind: {_listed(source.left_behind)}"
            )
        files = source.files if keeps_quantization else source.without_quantization()
        plain_layers = []
        for file, addition in source.additions.items() if not keeps_quantization else ():
            entries = dict(addition._entries)
            plain_layers += [
                n.removesuffix(".weight") for n, e in entries.items() if len(e.shape) == 2
            ]
            if quantized := [name for name, entry in entries.items() if entry.scheme]:
                for name in quantized:
                    entries[name] = tensors.cast(name, entries[name], self._model_dtype(), _RAISE)
                files = {**files, file: Checkpoint(entries, addition.metadata)}
                if addition._origin and (lost := addition._origin.unlisted):
                    self.notes.append(f"left out of {file}: {_listed(lost)}")
        return Extras(self._config, files, self._stem, origin, plain_layers)

    def _metadata(self) -> dict[str, str] | None:
        """A safetensors file's is kept. A folder is PyTorch's, whatever its source's format was."""
        if self._form and self._form.writer and not self._form.writer.holds_metadata:
            return None
        metadata = self.checkpoint.metadata
        if not all(type(value) is str for value in metadata.values()):
            return None
        return {key: text for key, text in metadata.items() if self._form or key != "format"}

    def check(self) -> int:
        """Completes the notes, and returns the elements that `write` reports to its `progress`."""
        self._widen_small_integers()
        self._planned = self._extras(self._keeps_quantization())
        out = Path(self.out).absolute()
        disk = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists()))
        needed = sum(entry.nbytes for entry in {**self._entries, **self._changed}.values())
        if disk.total and needed > disk.free:  # some network file systems report no size
            sizes = f"{size_text(needed)}, but its disk has {size_text(disk.free)} free"
            raise OSError(errno.ENOSPC, f"the output needs {sizes}")
        return _size(self._entries.values())

    def write(self, max_shard_size: str | None, progress: Progress) -> None:
        """Raises ValueError, before anything is written, for what the output cannot hold."""
        saving.write(
            self.out,
            {**self._entries, **self._changed},
            metadata=self._metadata(),
            max_shard_size=max_shard_size,
            extras=self._planned,
            progress=progress,
        )
