"""What is kept of a comparison. It holds no input, so those may change or go."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .figures import Figures
from .operands import Storage
from .pieces import Corner
from .profile import Profile
from .rule import Rule


@dataclass
class Outcome:
    rule: Rule
    format_name: str
    shape: Corner
    storage: Storage | None  # of the actual values
    per_element: tuple[str, ...]  # the tolerances that were tensors
    figures: Figures
    objection: str = ""  # to the whole, against a Reference
    is_profiled: bool = False
    # The rest is there only if it is profiled.
    profile: Profile = field(init=False)
    # For each way to misplace elements, the expected values that it brings to the sample.
    misplaced: NDArray[np.float64] = field(init=False)
    # Against a Reference: its error at the sample, and the causes, which needed its inputs.
    allowed: NDArray[np.float64] | None = None
    causes: list[Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def passed(self) -> bool:
        return not (self.figures.counts.mismatches or self.objection)

    def to_dict(self, finite_only: bool = False) -> dict[str, float]:
        """The public figures. A NaN or an infinity that differs or fails spoils the errors."""
        f = self.figures
        errors = {
            "max_abs": f.maxima.abs,
            "max_rel": f.maxima.rel,
            "max_ulp_error": f.maxima.ulp_error,
            "relative_rms": f.relative_rms,
            "snr_db": f.snr_db,
            "cosine": f.cosine,
        }
        if not finite_only and (f.counts.nonfinite or not all(x.finite for x in f.worst)):
            errors = dict.fromkeys(errors, math.inf) | {"snr_db": -math.inf, "cosine": math.nan}
        return {
            "size": self.size,
            "mismatches": f.counts.mismatches,
            **errors,
            "bias": f.bias,
            "became_zero": f.counts.became_zero,
            "nonfinite": f.counts.nonfinite,
            "tolerance_used": f.maxima.used,
        }
