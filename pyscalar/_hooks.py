"""The table of Python functions that the extension calls.

The extension asks for it when it first needs one, so `import pyscalar` loads none of the modules
behind it.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._core import Tensor, _Callbacks


def _tensor_html(t: Tensor) -> str:
    from ._display.html import tensor_html  # only a notebook needs it

    return tensor_html(t)


def callbacks() -> _Callbacks:
    from . import _pickle
    from ._display import text
    from ._interop import inputs, numbers, outputs, registry, seeds

    return {
        "as_source": inputs.as_source,
        "as_lasting_source": partial(inputs.as_source, lasting=True),
        "as_target": inputs.as_target,
        "mark_written": inputs.mark_written,
        "item": inputs.item,
        "promotion_facts": inputs.promotion_facts,
        "to_array": inputs.to_array,
        "equals": inputs.equals,
        "from_nested": numbers.from_nested,
        "split_integer": numbers.split_integer,
        "seed_from": seeds.seed_from,
        "astype": outputs.astype,
        "place": outputs.place,
        "dtype_name": lambda spec: registry.library_named("torch").dtype_name(spec),
        "export": outputs.export,
        "tensor_repr": text.tensor_repr,
        "tensor_format": text.tensor_format,
        "tensor_html": _tensor_html,
        "reduce": _pickle.reduce,
    }
