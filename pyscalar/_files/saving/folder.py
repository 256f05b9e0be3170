"""Writes a model's folder as transformers reads it: shards, their index and config.json."""

import copy
import json
import operator
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..containers.shards import weight_map
from ..conventions import settings
from ..json_files import read_json
from ..systems import system
from . import compressed_tensors, staging
from .pending import Pending, Progress
from .safetensors import Shard

SINGLE, INDEX, CONFIG = "model.safetensors", "model.safetensors.index.json", "config.json"

_DEFAULT_SHARD_BYTES = 2 * 10**9
_SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
# The model's weights in any format, and the folders in which hubs and trainers keep more copies.
_WEIGHTS = re.compile(
    r"[^/]*\.(safetensors|gguf|index\.json)"
    r"|([^/]*(model|consolidated)[^/]*|(original|onnx|checkpoint-\d+)/.*)"
    r"\.(safetensors|bin|pt|pth|npz|h5|msgpack|onnx|onnx_data|ot)(\.index\.json)?"
)


def shard_bytes(size: float | str | None) -> int:
    """A count of bytes, from one or from text such as "5GB" or "512 MiB"."""
    if size is None:
        return _DEFAULT_SHARD_BYTES
    if isinstance(size, float):
        nbytes = int(size) if size.is_integer() else 0
    elif not isinstance(size, str):
        nbytes = operator.index(size)
    elif match := re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])(I?)B|B?)", size.strip().upper()):
        unit = (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
        nbytes = int(float(match[1]) * unit)
    else:
        nbytes = 0
    if nbytes < 1:
        raise ValueError(f"max_shard_size must be a size, such as 5000 or '5GB', not {size!r}")
    return nbytes


def side_files(folder: Path) -> dict[str, Path]:
    """What a copy of a model with other weights should take along, such as its tokenizer."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files)):
            name = path.relative_to(folder).as_posix()
            is_stale = name in (CONFIG, *settings.SIDE_FILES) or _WEIGHTS.fullmatch(name)
            is_finders = path.name == ".DS_Store" or path.name.startswith("._")  # on macOS
            if not is_stale and not is_finders and path.is_file():
                found[name] = path
    return found


def _old_weights(folder: Path) -> list[str]:
    """The index comes last, so that no part of the shards is ever taken for the whole."""
    names = [path.name for path in sorted(folder.iterdir()) if _SHARD.fullmatch(path.name)]
    with suppress(OSError, ValueError):
        listed = weight_map(read_json(folder / INDEX)).values()
        names += sorted({name for name in listed if name.endswith(".safetensors")})
    return [*names, SINGLE, INDEX]


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", newline="\n")


def _with_quantization(config: dict[str, Any], section: dict[str, Any] | None) -> dict[str, Any]:
    config = copy.deepcopy(config)
    for part in (config, config.get("text_config")):
        if isinstance(part, dict):
            for key in ("quantization", *settings.SECTIONS):
                part.pop(key, None)
    return {**config, "quantization_config": section} if section else config


class FolderWriter:
    """Making one checks all that can be checked before anything is written."""

    def __init__(
        self,
        folder: Path,
        tensors: Mapping[str, Pending],
        metadata: Mapping[str, str],
        max_shard_size: float | str | None,
    ) -> None:
        self.nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
        if not self.nearest.is_dir():
            raise NotADirectoryError(
                f"{str(self.nearest)!r} is not a folder, but a path with no known suffix means one"
            )
        self.folder = folder
        self.tensors = tensors
        self.metadata = {"format": "pt", **metadata}  # transformers 4 asks for it
        self.limit = shard_bytes(max_shard_size)
        self.weights = compressed_tensors.Weights(tensors)

    def _stored(self, progress: Progress) -> Iterator[tuple[dict[str, Pending], Progress]]:
        """The stored tensors of each entry, which go in one shard, and how to report on them."""
        for name, tensor in self.tensors.items():
            if tensor.scheme is None:
                yield {name: tensor}, progress
            else:
                yield self.weights.parts(name, tensor), lambda _: None
                progress(tensor.size)

    def _write_weights(self, stage: Path, drafts: Path, progress: Progress) -> list[str]:
        """Returns the files' names, the index first."""
        numbers: dict[str, int] = {}
        number = total_size = 0
        with Shard(stage) as shard:
            for parts, report in self._stored(progress):
                nbytes = sum(part.nbytes for part in parts.values())
                if shard.nbytes and shard.nbytes + nbytes > self.limit:
                    shard.write(stage / str(number), self.metadata)
                    number += 1
                for name, part in parts.items():
                    shard.add(name, part, report)
                    numbers[name] = number
                total_size += nbytes
            shard.write(stage / str(number), self.metadata)

        count = number + 1
        names = [f"model-{n + 1:05}-of-{count:05}.safetensors" for n in range(count)]
        if count == 1:
            system.move(stage / "0", drafts / SINGLE)
            return [SINGLE]
        files = {name: names[n] for name, n in numbers.items()}
        _write_json(drafts / INDEX, {"metadata": {"total_size": total_size}, "weight_map": files})
        for n, name in enumerate(names):
            system.move(stage / str(n), drafts / name)
        return [INDEX, *names]

    def write(
        self,
        config: dict[str, Any] | None,
        files: Mapping[str, Path],
        keep_settings: bool,
        progress: Progress,
    ) -> None:
        """Without `config`, the folder's own config.json is kept, but for its quantization.

        `keep_settings` keeps that too, for tensors that are a quantized model's stored ones.
        """
        folder = self.folder
        present = {}
        if config is None:
            config = present = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else {}
        with staging.stage_in(self.nearest) as stage:
            drafts = stage / staging.DRAFTS
            drafts.mkdir()
            for name, source in files.items():
                (drafts / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, drafts / name)
            new = [*files, *self._write_weights(stage, drafts, progress)]
            if not keep_settings:
                config = _with_quantization(config, self.weights.quantization_config(config))
            if config != present:
                _write_json(drafts / CONFIG, config)
                new.insert(0, CONFIG)

            if self.nearest == folder:
                old = [*_old_weights(folder), *(() if keep_settings else settings.SIDE_FILES)]
                staging.replace_files(stage, old, new)
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                system.move(drafts, folder)
