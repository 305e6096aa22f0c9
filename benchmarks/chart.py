"""The README's chart. It needs matplotlib."""

import matplotlib.pyplot as plt


def draw(file, speeds, cap):
    """`speeds` has each workload's, as a multiple of the faster peer's. Bars end at `cap`."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
    bars = axes.bar(list(speeds), [min(speed, cap) for speed in speeds.values()], color="#1f6fb2")
    axes.bar_label(bars, [f"{speed:.1f}" if speed < 10 else f"{speed:.0f}" for speed in speeds.values()], fontsize=9)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--", label="the faster of PyTorch eager and torch.compile")
    axes.set(ylabel="speed, as a multiple", ylim=(0, cap * 1.3))
    plt.setp(axes.get_xticklabels(), rotation=35, ha="right")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(file, metadata={"Date": None, "Creator": None})
