"""How every figure looks. Colours are mid-toned and backgrounds clear, so one figure suits both themes."""

import html
import textwrap
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from cts_core.methods import METHODS
from cts_core.methods.base import split_source
from cts_core.studies.results import Reportable

GREY = "#8A8A8A"
# Okabe and Ito's palette, extended and shifted to keep ten colours apart under simulated protanopia and deuteranopia.
# There are more methods than that, so those that seldom meet share a colour, and differ in their markers.
_METHODS_BY_COLOUR = {
    "#D55E00": ("auto", "knn"),
    "#0F6FD4": ("da", "transfer-gbm", "esn", "hn-l2"),
    "#109663": ("xgboost", "refitted-gbm"),
    "#E69F00": ("linear", "adapted-gbm"),
    "#BC75B7": ("fcnn", "rnn"),
    "#66A4F9": ("as-is", "hn-l1", "random-forest", "timenet-clinical"),
    "#AAAAAA": ("transported-gbm", "hn-lr-2", "timenet-untrained", "clock"),
    "#5A35FF": ("recalibrated", "hn-tune"),
    "#AFAF5D": ("pooled", "hn-lr-1", "naive-bayes", "regression"),
    "#AD2C76": ("timenet", "decision-tree", "svm", "itl", "revised"),
}
PALETTE = list(_METHODS_BY_COLOUR)
_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "x", "cross", "star", "pentagon", "hexagon"]
_PLACES = {
    method: (hue, turn)
    for hue, sharing in enumerate(_METHODS_BY_COLOUR.values())
    for turn, method in enumerate(sharing)
}
_SEQUENTIAL = ["#F2F6FA", "#9CC7E6", "#1F7FC4", "#123F6B"]
_LABEL_WIDTH = 20
"""In characters."""
_DIVERGING = ["#1F6FB0", "#F4F4F4", "#C85200"]


def literal(text: object) -> str:
    """The user's text, safe from Plotly's tags, formulas and templates."""
    escaped = html.escape(str(text), quote=False)
    return escaped.replace("$", "&#36;").replace("%{", "&#37;{").replace("\n", "<br>")


def label(method: str) -> str:
    """The label of one of today's methods. A finished run has its own: `Results.label`."""
    name, source = split_source(method)
    if name not in METHODS:
        return method
    return f"{METHODS[name].label} ({source})" if source else METHODS[name].label


def colour(method: str) -> str:
    return _colour_and_marker(method)[0]


def figure(x: str = "", y: str = "", *, categories: bool = False, height: int = 420) -> go.Figure:
    """Empty, titled axes. With `categories`, x values are names (periods, say) and never read as numbers."""
    kind = "category" if categories else "-"
    return go.Figure(
        layout={
            "xaxis": {"title": {"text": literal(x)}, "type": kind, "automargin": True, "zeroline": False},
            "yaxis": {"title": {"text": literal(y)}, "automargin": True, "zeroline": False},
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "height": height,
            "showlegend": True,
        }
    )


def curve(
    plot: go.Figure,
    x: ArrayLike,
    y: ArrayLike,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    method: str = "",
    name: str | None = None,
    hue: str | None = None,
    markers: bool = True,
    dashed: bool = False,
    band: bool = True,
) -> None:
    """Add a line, with a method's colour and marker or with a `hue` of its own. Blanks leave gaps.

    Its intervals are a band, or else a whisker at each point.
    """
    x, y = _positions(x), np.asarray(y, float)
    usual, symbol = _colour_and_marker(method) if method else (PALETTE[1], "circle")
    hue, name = hue or usual, literal(name or method)
    shared: dict[str, Any] = {"name": name, "legendgroup": name}
    bars, hover = None, "%{x}: %{y:.3~f}"
    if low is not None and high is not None:
        low, high = np.asarray(low, float), np.asarray(high, float)
        known = np.flatnonzero(np.isfinite(low + high))
        stretches = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if band else list(known[:, None])
        for rows in (stretch for stretch in stretches if len(stretch) > 1):
            outline = {"x": np.r_[x[rows], x[rows[::-1]]], "y": np.r_[high[rows], low[rows[::-1]]]}
            fill = {"fill": "toself", "fillcolor": hue, "opacity": 0.11, "zorder": -1, "line": {"width": 0}}
            plot.add_scatter(**outline, **fill, **shared, mode="lines", hoverinfo="skip", showlegend=False)
        # A point without neighbours has no band to lie in.
        alone = np.isin(np.arange(len(y)), [stretch[0] for stretch in stretches if len(stretch) == 1])
        bars = _whiskers(np.where(alone, y, np.nan), low, high, hue) if alone.any() else None
        shared["customdata"] = np.c_[low, high]
        hover += " (%{customdata[0]:.3~f} to %{customdata[1]:.3~f})"
    plot.add_scatter(
        x=x,
        y=y,
        mode="lines+markers" if markers else "lines",
        line={"color": hue, "width": 2.2, "dash": "dash" if dashed else "solid"},
        marker={"color": hue, "symbol": symbol, "size": 7},
        error_y=bars,
        hovertemplate=hover,
        **shared,
    )


def method_curve(plot: go.Figure, results: Reportable, method: str, *values: ArrayLike, **look: Any) -> None:
    """A `curve` under the label that the run gave the method, dashed if the method borrowed nothing."""
    curve(
        plot,
        *values,
        method=method,
        name=results.manifest.label(method),
        dashed=results.manifest.role(method) == "local",
        **look,
    )
    name, source = split_source(method)
    if source:  # One method has one colour, so its further sources differ in their lines.
        sources = [arm.source for arm in map(split_source, results.methods) if arm.name == name and arm.source]
        turn = sources.index(source)
        plot.data[-1].line.dash = ("solid", "dashdot", "dot")[turn % 3]


def bridge(plot: go.Figure, method: str, x: ArrayLike, y: ArrayLike) -> None:
    """Add a thin line across the gaps of a method's `curve`, if it has any."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    known = np.isfinite(y)
    if not known.all():
        line = {"color": colour(method), "width": 0.7}
        plot.add_scatter(x=x[known], y=y[known], mode="lines", line=line, hoverinfo="skip", showlegend=False)


def label_ends(plot: go.Figure, ends: Mapping[str, tuple[float, float, str]]) -> None:
    """Name lines in the right margin, in place of a legend. `ends` has each one's last x and y and colour, by name.

    Both axes must have their range.
    """
    (_, right), (bottom, top) = plot.layout.xaxis.range, plot.layout.yaxis.range
    names = sorted(ends, key=lambda name: ends[name][1])
    texts = [textwrap.wrap(name, _LABEL_WIDTH, max_lines=3, placeholder="…") or [""] for name in names]
    line = (top - bottom) * 17 / (plot.layout.height - 90)
    heights = line * np.array([len(text) + 0.4 for text in texts])
    places = _apart(np.array([ends[name][1] for name in names]), heights, bottom, top)
    look = {"xref": "paper", "x": 1, "xanchor": "left", "align": "left", "showarrow": False, "font": {"size": 13}}
    for name, place in zip(names, places, strict=True):
        x, y, hue = ends[name]
        leader = {"color": hue, "width": 1.2, "dash": "dot"}
        unlisted = {"hoverinfo": "skip", "showlegend": False, "meta": "leader"}
        plot.add_scatter(x=[x, right], y=[y, place], mode="lines", line=leader, **unlisted)
    labels = [{"text": literal("\n".join(text)), "y": place, **look} for text, place in zip(texts, places, strict=True)]
    margin = 15 + 7 * max(len(each) for text in texts for each in text)
    plot.update_layout(annotations=labels, showlegend=False, margin={"r": margin, "t": 10})


def reference(plot: go.Figure, x: ArrayLike, y: ArrayLike, name: str = "") -> None:
    """Add a dotted guide, such as chance or perfect calibration. A named one is in the legend."""
    line = {"color": GREY, "width": 1.6, "dash": "dot"}
    options = {"name": literal(name), "showlegend": bool(name), "hoverinfo": "skip", "legendrank": 2000}
    plot.add_scatter(x=_positions(x), y=y, mode="lines", line=line, **options)


def forest(
    names: Iterable[str],
    estimate: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    x: str,
    *,
    methods: Iterable[str] | None = None,
    guide: float | None = None,
) -> go.Figure:
    """A point and its interval per row, from the top down, in its method's look if it has one."""
    plot, rows = _rows(names, x)
    estimate, low, high = (np.asarray(values, float) for values in (estimate, low, high))
    owners = np.array([""] * len(rows) if methods is None else list(methods))
    for method in dict.fromkeys(owners):
        own = owners == method
        hue, symbol = _colour_and_marker(method) if method else (PALETTE[1], "circle")
        plot.add_scatter(
            x=estimate[own],
            y=rows[own],
            mode="markers",
            marker={"color": hue, "symbol": symbol, "size": 9},
            error_x=_whiskers(estimate[own], low[own], high[own], hue),
            customdata=np.c_[low, high][own],
            hovertemplate="%{x:.3~f} (%{customdata[0]:.3~f} to %{customdata[1]:.3~f})<extra></extra>",
        )
    if guide is not None:
        reference(plot, [guide, guide], [-0.5, len(rows) - 0.5])
    return plot


def bars(
    names: Iterable[str],
    values: ArrayLike,
    x: str,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    hue: str = PALETTE[1],
) -> go.Figure:
    """A horizontal bar per row, from the top down."""
    plot, rows = _rows(names, x)
    whiskers = None if low is None or high is None else _whiskers(values, low, high, GREY)
    hover = "%{x:.3~f}<extra></extra>"
    return plot.add_bar(x=values, y=rows, orientation="h", marker={"color": hue}, error_x=whiskers, hovertemplate=hover)


def heatmap(
    values: pd.DataFrame, scale: str, *, diverging: bool = False, limit: float | None = None, x: str = ""
) -> go.Figure:
    """The table as coloured cells, first row on top. Colours run from 0 (or from -limit, if diverging) to `limit`."""
    z = values.to_numpy(float, na_value=np.nan)
    limit = limit or float(np.abs(z[np.isfinite(z)]).max(initial=0)) or 1.0
    plot = figure(x, categories=True, height=130 + 23 * len(z))
    plot.add_heatmap(
        z=z,
        x=[literal(name) for name in values.columns],
        y=[literal(name) for name in values.index],
        zmin=-limit if diverging else 0,
        zmax=limit,
        colorscale=_DIVERGING if diverging else _SEQUENTIAL,
        colorbar={"title": {"text": literal(scale), "side": "right"}, "thickness": 12},
        xgap=1,
        ygap=1,
        hovertemplate="%{y}, %{x}: %{z:.3~f}<extra></extra>",
        hoverongaps=False,
    )
    every = {"type": "category", "dtick": 1, "showgrid": False}
    return plot.update_layout(xaxis=every, yaxis=every | {"autorange": "reversed"}, showlegend=False)


def _colour_and_marker(method: str) -> tuple[str, str]:
    """A method that is not listed gets them from its name. Its source changes the marker only."""
    name, source = split_source(method)
    hue, turn = _PLACES.get(name) or divmod(zlib.crc32(name.encode()) % 100, 10)
    return PALETTE[hue], _SYMBOLS[(hue + 3 * turn + zlib.crc32(source.encode())) % len(_SYMBOLS)]


def _apart(wanted: np.ndarray, heights: np.ndarray, bottom: float, top: float) -> np.ndarray:
    """Where labels of these heights neither overlap nor stick out, near the ascending places `wanted`."""
    stacked = np.cumsum(heights) - heights / 2
    slack = wanted - stacked
    # Halfway between pushing crowded labels up and pushing them down.
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return stacked + np.clip(slack, bottom, max(top - heights.sum(), bottom))


def _positions(x: ArrayLike) -> np.ndarray:
    values = np.asarray(x)
    return values if values.dtype.kind in "iuf" else np.array([literal(name) for name in values], object)


def _whiskers(middle: ArrayLike, low: ArrayLike, high: ArrayLike, hue: str) -> dict[str, Any]:
    middle, low, high = (np.asarray(values, float) for values in (middle, low, high))
    return {"array": high - middle, "arrayminus": middle - low, "color": hue, "thickness": 1.5, "width": 0}


def _rows(names: Iterable[str], x: str) -> tuple[go.Figure, np.ndarray]:
    """Axes with a named row each. Rows are numbered underneath, so two may share a name."""
    text = [literal(name) for name in names]
    rows = np.arange(len(text))
    lines = 1 + max((name.count("<br>") for name in text), default=0)
    plot = figure(x, height=100 + (4 + 22 * lines) * len(text))
    axis = {"tickvals": rows, "ticktext": text, "range": [len(text) - 0.5, -0.5], "showgrid": False}
    return plot.update_layout(yaxis=axis, showlegend=False), rows
