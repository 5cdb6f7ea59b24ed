"""Draws where, among a test's parameters, a driver fails."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

MOST_BINS, MOST_PANELS = 12, 6
AVOIDABLE, UNAVOIDABLE = "#c0392b", "#555555"

Flags = Bool[np.ndarray, " cases"]


class _Axis(NamedTuple):
    """One parameter, with each case in one of a few bins."""

    name: str
    labels: list[str]
    bins: Int[np.ndarray, " cases"]

    def find_shares(self, flags: Flags) -> Float[np.ndarray, " bins"]:
        counts = np.bincount(self.bins, minlength=len(self.labels))
        return np.bincount(self.bins, flags, len(self.labels)) / np.maximum(counts, 1)

    def label(self, axis: Any, size: float, **style: Any) -> None:
        axis.set_ticks(range(len(self.labels)), self.labels, size=size, parse_math=False, **style)
        axis.set_label_text(_shorten(self.name, 44), size=size + 1, parse_math=False)


def draw_failures(
    columns: Mapping[str, Sequence[Any]], failed: Flags, unavoidable: Flags, figure: Any = None
) -> Any:
    """Maps the failures over the two parameters that matter most, and plots them against each.

    Returns:
        The matplotlib figure, which is a new one unless it is given.
    """
    from matplotlib.figure import Figure

    figure = figure or Figure(figsize=(11, 4.5), layout="constrained")
    axes = [x for x in map(_make_axis, columns, columns.values()) if len(x.labels) > 1]
    axes = axes or [_Axis("all cases", [""], np.zeros(len(failed), int))]
    axes.sort(key=lambda x: -x.find_shares(failed)[x.bins].var())
    # Parameters that change together, as a model and its catalogue do, would only draw a line.
    across = next((x for x in axes[1:] if not _is_tied(axes[0], x)), None)
    left, right = figure.subfigures(1, 2) if across else (None, figure)
    if left is not None and across is not None:
        _draw_map(left, axes[0], across, failed, unavoidable)
    shown = axes[:MOST_PANELS]
    panels = right.subplots(
        -(-len(shown) // 2), min(len(shown), 2), sharey=True, squeeze=False
    ).ravel()
    for panel, axis in zip(panels, shown, strict=False):
        beyond, others = (100 * axis.find_shares(x) for x in (unavoidable, failed & ~unavoidable))
        panel.bar(range(len(beyond)), beyond, color=UNAVOIDABLE, label="unavoidable by braking")
        panel.bar(
            range(len(beyond)), others, bottom=beyond, color=AVOIDABLE, label="other failures"
        )
        axis.label(panel.xaxis, 7, rotation=40, ha="right", rotation_mode="anchor")
        panel.tick_params(axis="y", labelsize=7)
    for panel in panels[len(shown) :]:
        panel.set_visible(False)
    panels[0].set_ylim(0, max(1.08 * max(100 * x.find_shares(failed).max() for x in shown), 1))
    right.supylabel("% of cases", size=9)
    right.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, fontsize=8
    )
    return figure


def _draw_map(figure: Any, x: _Axis, y: _Axis, failed: Flags, unavoidable: Flags) -> None:
    shape, cell = (len(y.labels), len(x.labels)), y.bins * len(x.labels) + x.bins
    cases, failures, beyond = (
        np.bincount(cell, flags, shape[0] * shape[1]).reshape(shape)
        for flags in (None, failed, unavoidable)
    )
    ax = figure.subplots()
    ax.set_facecolor("#dde4ea")  # where no case ran
    shares = np.ma.masked_where(cases == 0, 100 * failures / np.maximum(cases, 1))
    image = ax.imshow(
        shares, "Reds", vmin=0, vmax=max(shares.max(), 1), origin="lower", aspect="auto"
    )
    rows, places = np.nonzero((failures > 0) & (beyond == failures))
    ax.scatter(places, rows, marker="X", color="black", edgecolors="white", linewidths=0.6)
    ax.set_title("×: braking would have avoided none of them", size=8)
    figure.colorbar(image, label="% of cases that fail")
    x.label(ax.xaxis, 8, rotation=40, ha="right", rotation_mode="anchor")
    y.label(ax.yaxis, 8)


def _make_axis(name: str, values: Sequence[Any]) -> _Axis:
    if not all(isinstance(x, int | float) for x in values):
        texts, bins = np.unique(list(map(str, values)), return_inverse=True)
        return _Axis(
            name, [_shorten(x.rpartition("/")[2].removesuffix(".xodr"), 22) for x in texts], bins
        )
    numbers, bins = np.unique(values, return_inverse=True)
    if len(numbers) > 1.5 * MOST_BINS:
        edges = np.linspace(numbers[0], numbers[-1], MOST_BINS + 1)
        numbers, bins = (edges[1:] + edges[:-1]) / 2, np.digitize(values, edges[1:-1])
    return _Axis(name, [f"{x:.3g}" for x in numbers], bins)


def _is_tied(a: _Axis, b: _Axis) -> bool:
    return len(set(zip(a.bins.tolist(), b.bins.tolist(), strict=True))) <= max(
        len(a.labels), len(b.labels)
    )


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"…{text[1 - most :]}"
