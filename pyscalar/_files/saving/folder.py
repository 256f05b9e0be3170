"""Writes a model's folder as transformers reads it: shards, their index and config.json."""

import json
import operator
import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from .. import conventions, folders
from ..checkpoint import Checkpoint, Entry, Origin, Progress
from ..conventions import compressed_tensors, settings
from ..folders import CONFIG, INTERIM_PREFIX, POINTER
from ..formats import safetensors
from ..json_files import read_json
from ..scales import unexplained
from ..shards import weight_map
from ..systems import system
from . import staging

_DEFAULT_SHARD_BYTES = 2 * 10**9
_INDEX = ".safetensors.index.json"


class Extras(NamedTuple):
    """What a converted model takes along from its source."""

    # None keeps the config.json that the folder has, but for its quantization.
    config: dict[str, Any] | None = None
    # The other files, by name. Each is one to copy, tensors for a safetensors file, or bytes.
    files: Mapping[str, Path | Checkpoint | bytes] = {}
    # How the weights' files are named. "model" gives way to what the folder already has.
    stem: str = "model"
    # That of the checkpoint, if every quantized tensor is still as it was loaded.
    origin: Origin | None = None
    # The plain layers in those other files.
    plain_layers: Collection[str] = ()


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


def _shards(stored: list[dict[str, Entry]], limit: int, stem: str) -> dict[str, dict[str, Entry]]:
    """The tensors of each file. The parts of a weight stay together."""
    shards: list[dict[str, Entry]] = [{}]
    used = 0
    for parts in stored:
        nbytes = sum(part.size * part.dtype.bits // 8 for part in parts.values())
        if used and used + nbytes > limit:
            shards.append({})
            used = 0
        shards[-1].update(parts)
        used += nbytes
    if len(shards) == 1:
        return {f"{stem}.safetensors": shards[0]}
    return {f"{stem}-{n:05}-of-{len(shards):05}.safetensors": s for n, s in enumerate(shards, 1)}


def _index(shards: Mapping[str, Mapping[str, Entry]], prefix: str = "") -> dict[str, Any]:
    bits = sum(part.size * part.dtype.bits for shard in shards.values() for part in shard.values())
    files = {name: prefix + file for file, shard in shards.items() for name in shard}
    return {"metadata": {"total_size": bits // 8}, "weight_map": files}


def _old_weights(folder: Path, stem: str) -> list[str]:
    """An index comes before its shards, so that it never lists some of another save."""
    ours = re.compile(rf"(?i){re.escape(stem)}(-\d+-of-\d+)?\.safetensors|{INTERIM_PREFIX}.*")
    names = [folders.named_weights(folder), stem + _INDEX]
    for index in [name for name in names if name.endswith(_INDEX)]:
        with suppress(OSError, ValueError):
            names += weight_map(read_json(folder / index)).values()
    names += filter(ours.fullmatch, sorted(os.listdir(folder)))
    found = (name for name in names if name.lower().endswith((".safetensors", _INDEX)))
    return [name for name in dict.fromkeys(found) if os.path.lexists(folder / name)]


class _Draft:
    """A model that is being made in a stage, to become `folder` or to replace the model there."""

    def __init__(self, stage: Path, folder: Path, stem: str) -> None:
        self.stage = stage
        self.folder = folder
        self.stem = stem
        self.files = stage / "model"

    def open(self, name: str) -> Any:
        return staging.drafting(self.files / name, self.folder / name)

    def write_json(self, name: str, content: object) -> Path:
        with self.open(name) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")
        return self.files / name

    def become_folder(self, config: dict[str, Any]) -> bool:
        """False if another save has made the folder meanwhile."""
        if config:
            self.write_json(CONFIG, config)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            system.move(self.files, self.folder)
        except OSError:
            if not self.folder.is_dir():
                raise
            return False
        return True

    def _put_config(self, renames: staging.Renames, config: dict[str, Any]) -> None:
        if config:
            staging.prepare_to_replace(
                draft := self.write_json(CONFIG, config), self.folder / CONFIG
            )
            renames.put(draft, CONFIG)
        else:
            renames.remove(CONFIG)

    def _show_interim(
        self, renames: staging.Renames, shards: Mapping[str, Any], config: dict[str, Any]
    ) -> list[str]:
        """Makes the folder load as the new model, under second names, which it returns."""
        prefix = f"{INTERIM_PREFIX}{self.stage.name.removeprefix(folders.STAGE_PREFIX)}-"
        index = prefix + self.stem + _INDEX
        for name in shards:
            staging.duplicate(self.files / name, self.files / (prefix + name))
        staging.prepare_to_replace(
            self.write_json(index, _index(shards, prefix)), self.folder / index
        )
        names = [*(prefix + name for name in shards), index]
        for name in names:
            renames.put(self.files / name, name)
        self._put_config(renames, {**config, POINTER: index})
        return names

    def replace_model(
        self,
        shards: Mapping[str, Any],
        others: list[str],
        stale: list[str],
        config: dict[str, Any],
    ) -> None:
        """No rename changes several files, but config.json can name the weights to load.

        So one rename of that file changes the model, whatever happens to the process afterwards,
        and the new weights then take their usual names while nothing reads those.
        """
        folder, old = self.folder, _old_weights(self.folder, self.stem)
        weights = [*shards, *([self.stem + _INDEX] if len(shards) > 1 else [])]
        is_bare = all(name.startswith(".") for name in os.listdir(folder))
        is_one_rename = len(weights) == 1 and old == weights and not stale
        is_one_rename = is_one_rename and config == read_json(folder / CONFIG)
        with staging.Renames(self.stage, folder) as renames:
            interim = []
            if not is_bare and not is_one_rename:
                for name in weights:
                    staging.prepare_to_replace(self.files / name, folder / name)
                interim = self._show_interim(renames, shards, config)
            for name in others:
                renames.put(self.files / name, name)
            if is_one_rename:
                return staging.replace_file(
                    self.stage, self.files / weights[0], folder / weights[0]
                )
            if is_bare:
                self._put_config(renames, config)
            for name in (*old, *stale):
                renames.remove(name)
            for name in weights:
                renames.put(self.files / name, name)
            if interim:
                self._put_config(renames, config)
            for name in interim:
                renames.remove(name)


def _copied(entries: Mapping[str, Entry], origin: Origin | None) -> Mapping[str, Entry] | None:
    """The tensors as they were stored, if the model has more than we could write afresh."""
    if origin is None or not (extra := [*origin.transforms, *origin.activations]):
        return None
    if origin.section is None:
        raise ValueError(
            f"the model needs {extra[0]!r}, which a folder cannot hold with weights like these; "
            "convert it with --dtype, or save dict(model) for its weights alone"
        )
    return {**{name: entry for name, entry in entries.items() if not entry.scheme}, **origin.parts}


def _stem(folder: Path, wanted: str) -> str:
    """Weights of another name would lose to the folder's old ones in the library that reads it."""
    with suppress(OSError, ValueError):
        return folders.stem_of(folders.weight_files(folder)) if wanted == "model" else wanted
    return wanted


def _write_other(file: IO[bytes], content: Path | Checkpoint | bytes) -> None:
    if isinstance(content, Checkpoint):
        safetensors.write(file, content._entries, content.metadata, lambda _: None)
    elif isinstance(content, Path):
        with content.open("rb") as original:
            shutil.copyfileobj(original, file)
    else:
        file.write(content)


def write_folder(
    folder: Path,
    entries: Mapping[str, Entry],
    metadata: Mapping[str, str],
    max_shard_size: float | str | None,
    extras: Extras,
    progress: Progress,
) -> None:
    nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not nearest.is_dir():
        raise NotADirectoryError(
            f"{str(nearest)!r} is not a folder, but a path with no known suffix means one"
        )
    metadata = {"format": "pt", **metadata}  # transformers 4 asks for it
    copied = _copied(entries, extras.origin)
    weights = compressed_tensors.Writer(entries if copied is None else copied)
    if looks_quantized := copied is None and unexplained(entries) is not None:
        metadata[conventions.PLAIN_MARK] = "true"
    # These are a quantized model's stored tensors, to which its settings still apply.
    keeps_settings = looks_quantized and not any(entry.scheme for entry in entries.values())
    stem = _stem(folder, extras.stem)
    if stem == folders.ADAPTER and max_shard_size is not None:
        raise ValueError("PEFT reads an adapter from one file, so it takes no max_shard_size")
    limit = sys.maxsize if stem == folders.ADAPTER else shard_bytes(max_shard_size)
    shards = _shards(weights.stored, limit, stem)
    for shard in shards.values():
        safetensors.check(shard, metadata)

    def new_config() -> dict[str, Any]:
        config = read_json(folder / CONFIG) if extras.config is None else extras.config
        config = {key: value for key, value in config.items() if key != POINTER}
        if copied is not None and extras.origin:
            return settings.replaced(config, extras.origin.section)
        section = weights.section(config, extras.plain_layers)
        return config if keeps_settings else settings.replaced(config, section)

    new_config()  # a bad one is refused before the work
    # Progress counts the elements of the weights, which are more than those that store them.
    stored = sum(part.size for shard in shards.values() for part in shard.values())
    ratio = sum(entry.size for entry in entries.values()) / max(stored, 1)
    with staging.stage_in(nearest) as stage:
        draft = _Draft(stage, folder, stem)
        for name, content in extras.files.items():
            with draft.open(name) as file:
                _write_other(file, content)
        for name, shard in shards.items():
            with draft.open(name) as file:
                safetensors.write(file, shard, metadata, lambda n: progress(round(n * ratio)))
        if len(shards) > 1:
            draft.write_json(stem + _INDEX, _index(shards))
        if nearest != folder and draft.become_folder(new_config()):
            return
        with staging.stage_in(folder, "turn"):
            stale = [] if keeps_settings else settings.side_files_in(folder)
            draft.replace_model(shards, list(extras.files), stale, new_config())
