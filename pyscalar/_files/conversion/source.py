"""What a model's folder holds besides the weights that `load` gave."""

import json
from pathlib import Path
from typing import Any

from .. import folders, loading
from ..checkpoint import Checkpoint
from ..conventions import settings
from ..json_files import read_json


def model_folder(source: Path) -> Path | None:
    """The folder whose other files belong with the weights in `source`."""
    if source.is_dir():
        return folders.snapshot(source)
    is_named = folders.is_whole_model(source) or folders.stem_of([source]) != "model"
    descriptions = (folders.CONFIG, "adapter_config.json", settings.PARAMS)
    is_described = any((source.parent / name).is_file() for name in descriptions)
    return source.parent if is_named and is_described else None


class Source:
    """Sorts the files of a folder, whose `checkpoint` is about to be written to `out`."""

    def __init__(self, folder: Path, checkpoint: Checkpoint, out: Path) -> None:
        if folders.components(folder):
            raise ValueError("this is a diffusers pipeline; convert each component's own folder")
        self.config = read_json(folder / folders.CONFIG)
        self.files: dict[str, Path] = {}
        # The safetensors files that hold more of the model, such as mtp.safetensors.
        self.additions: dict[str, Checkpoint] = {}
        self.left_behind: list[str] = []
        read, root, out = set(checkpoint._files), folder.resolve(), out.resolve()
        for name, path in folders.files_in(folder).items():
            # An earlier output inside the model's folder is none of the model's files.
            if path in read or (root in out.parents and (root / name).is_relative_to(out)):
                continue
            if not folders.is_weights(name):
                self.files[name] = path
            elif addition := _addition(name, path, checkpoint):
                self.files[name], self.additions[name] = path, addition
            elif not name.endswith(".json"):
                self.left_behind.append(name)
        if root == out:
            self.files = {
                name: path for name, path in self.files.items() if name == settings.PARAMS
            }
        self._params = folder / settings.PARAMS

    def without_quantization(self) -> dict[str, Any]:
        """The files, less all that says how the old weights were quantized."""
        files: dict[str, Any] = {
            n: p for n, p in self.files.items() if n not in settings.SIDE_FILES
        }
        if settings.PARAMS in files and b'"quantization' in self._params.read_bytes():
            params = settings.replaced(read_json(self._params), None)
            files[settings.PARAMS] = json.dumps(params, indent=2).encode()
        return files


def _addition(name: str, path: Path, model: Checkpoint) -> Checkpoint | None:
    """The file's tensors, unless it is another copy of the model's weights."""
    if "/" in name or not name.lower().endswith(".safetensors"):
        return None
    if folders.is_usual_name(name) and folders.stem_of([path]) != folders.ADAPTER:
        return None
    stored = loading.load(path, raw=True)
    if not isinstance(stored, Checkpoint) or any(key in model for key in stored):
        return None
    addition: Checkpoint = loading.load(path)
    return None if all(key in model for key in addition) else addition
