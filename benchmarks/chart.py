"""The README's chart. It needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np


def draw(file, names, series):
    """`series` maps each label to its speed on each workload, as a multiple of eager PyTorch's."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(8, 2.8), layout="constrained")
    width, places = 0.8 / len(series), np.arange(len(names))
    for n, ((label, speeds), colour) in enumerate(zip(series.items(), ("#1f6fb2", "#b8b8b8"), strict=False)):
        bars = axes.bar(places + (n + 0.5) * width - 0.4, speeds, width, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", fontsize=9)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--", label="PyTorch eager")
    axes.set(xticks=places, xticklabels=names, ylabel="speed, as a multiple")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})
