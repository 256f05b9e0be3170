"""The pictures in the docs."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm


def plot_sweep(curves: dict[str, dict[str, dict[int, float]]], path: Path) -> None:
    figure, panels = plt.subplots(1, len(curves), figsize=(12, 3.8), sharey=True, layout="tight")
    for panel, (title, curve) in zip(panels, curves.items(), strict=True):
        for name, times in curve.items():
            style = {"color": "black", "linewidth": 2.2} if name == "pyscalar" else {}
            panel.loglog(times.keys(), times.values(), label=name, **style)
        panel.set(title=title, xlabel="elements")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("seconds per call (lower is better)")
    panels[0].legend()
    figure.savefig(path, dpi=90)


def plot_pairs(names: list[str], leads: np.ndarray, path: Path) -> None:
    figure, panel = plt.subplots(figsize=(11, 9.6), layout="tight")
    image = panel.imshow(leads, cmap="RdBu", norm=LogNorm(1 / 64, 64))
    for (i, j), lead in np.ndenumerate(leads):
        text = "" if np.isnan(lead) else f"{lead:.1f}" if lead < 9.95 else f"{lead:.0f}"
        panel.text(
            j, i, text, ha="center", va="center", size=6, color="white" if lead > 9 else "black"
        )
    panel.set_xticks(range(len(names)), names, rotation=90, size=8)
    panel.set_yticks(range(len(names)), names, size=8)
    panel.set(
        xlabel="to",
        ylabel="from",
        title="Lead over NumPy + ml_dtypes at 256 x 256 (blank: NumPy has no such cast)",
    )
    figure.colorbar(image, shrink=0.6, ticks=[1 / 16, 1 / 4, 1, 4, 16, 64], format="%g")
    figure.savefig(path, dpi=90)
