"""Plots of allreduce latency and bandwidth. Only this file needs matplotlib."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from survey.plan import middle
from survey.report import curves, machine, rank_counts, sharing, size_name
from survey.store import Store

# Colours that colour-blind readers can tell apart, and a line style for each.
STYLES = {
    "gyre": ("#0072b2", "o-"),
    "gyre, share_launch=0": ("#56b4e9", "o-"),
    "NCCL": ("#009e73", "s-"),
    "UCC": ("#d55e00", "^-"),
    "UCX": ("#e69f00", "v-"),
    "copies by hand": ("#cc79a7", "x-"),
    "bare kernel, one launch": ("#000000", ":"),
    "floor": ("#808080", "--"),
}
TICKS = [4, 64, 1 << 10, 1 << 14, 1 << 18, 1 << 22, 1 << 26, 1 << 30]


def draw(store: Store, ranks: int, bandwidth: bool) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = curves(store, ranks)
    bus_factor = 2 * (ranks - 1) / ranks
    for name, (colour, style) in STYLES.items():
        if times := lines.get(name):
            heights = [size * bus_factor / time / 1e3 if bandwidth else time for size, time in times.items()]
            axes.plot(list(times), heights, style, color=colour, label=name, markersize=4)
    axes.set_xscale("log", base=2)
    axes.set_xticks(TICKS, [size_name(size) for size in TICKS])
    axes.set_yscale("linear" if bandwidth else "log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.set_ylabel("bus bandwidth (GB/s), higher is better" if bandwidth else "time per call (µs), lower is better")
    axes.set_xlabel(machine(store), fontsize="small")
    axes.set_title(f"Allreduce of floats on {ranks} ranks; {sharing(store)}")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return figure


def write_plots(store: Store, folder: Path) -> list[str]:
    """Returns the names of the files."""
    counts = rank_counts(store)
    names = {"latency.png": False, "bandwidth.png": True} if counts else {}
    for name, bandwidth in names.items():
        draw(store, middle(counts), bandwidth).savefig(folder / name, dpi=100, metadata={"Software": None})
    return list(names)
