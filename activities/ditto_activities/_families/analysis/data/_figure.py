"""The process that draws one chart. It is started as a script, so it imports nothing of Ditto's.

It reads chart data as JSON, writes chart.png and chart.svg, and prints what it finds in the finished figure.
"""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager, ticker
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.hashsalt": "ditto",
    "path.simplify": False,
    "agg.path.chunksize": 10_000,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e3e3e3",
    "legend.frameon": False,
    "timezone": "UTC",
    "date.epoch": "1970-01-01T00:00:00",
    "date.autoformatter.hour": "%Y-%m-%d %H:%M",
    "date.autoformatter.minute": "%Y-%m-%d %H:%M",
}
_MARKERS = "os^Dv"
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ].+)?)?")
_PREFERRED = re.compile(r"(?i)NotoSans.*(CJK|SC).*Regular|SourceHanSans|PingFang|Hiragino Sans GB|wqy")
_PLAIN_BELOW = 1e15

Pairs = list[list[Any]]


class _Chart:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data, self.series = data, data["series"]
        self.figure = Figure(figsize=(9, 5.4), dpi=130, layout="constrained")
        self.axes: Any = self.figure.add_subplot()
        paired = matplotlib.color_sequences["tab20"]
        self.colours = [*paired[::2], *paired[1::2]]
        self.handles: list[Any] = []
        self.shortened = False
        self.text = ""
        self.sideways = False

    def label(self, value: Any, width: int, lines: int = 1) -> str:
        """Wrap text to `width` narrow characters. Too long a text loses its middle, as ends tell labels apart."""
        text = "(missing)" if value is None else " ".join(str(value).split()) or "(blank)"
        text = "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)
        kept = min(len(text), width * lines)
        short = text if kept == len(text) else ""
        while not short or len(_wrap(short, width)) > lines:
            kept, self.shortened = kept - 1, True
            short = f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
        self.text += short
        return "\n".join(_wrap(short, width))

    def bar(self) -> list[Pairs]:
        categories, groups = self.data["categories"], len(self.series)
        slots = len(categories) * groups
        room = 84 // len(categories) - 1
        self.sideways = slots > 24 or any(
            len(_wrap(str(name), room)) > 2 or _breaks(name, room) for name in categories
        )
        axes, thickness = self.axes, 0.8 / groups
        if self.sideways:
            labels = [self.label(name, 44, 2) for name in categories]
            pitch = max(0.19 * groups + 0.07, 0.38 if any("\n" in label for label in labels) else 0)
            self.figure.set_size_inches(10, max(3.2, 1.5 + pitch * len(categories)))
            axes.set_yticks(range(len(categories)), labels, fontsize=9)
            axes.set_ylim(len(categories) - 0.5, -0.5)
            axes.tick_params(axis="x", labeltop=len(categories) * pitch > 9)
        else:
            axes.set_xticks(
                range(len(categories)), [self.label(name, max(room, 9), 2) for name in categories]
            )
            axes.set_xlim(-0.6, len(categories) - 0.4)
        drawn = []
        for index, series in enumerate(self.series):
            values, shift = dict(series["points"]), (index - (groups - 1) / 2) * thickness
            there = {
                at + shift: values[name] for at, name in enumerate(categories) if values.get(name) is not None
            }
            colour = self.colours[index]
            bars = (axes.barh if self.sideways else axes.bar)(
                list(there), list(map(float, there.values())), thickness, color=colour
            )
            texts = list(map(_figure, there.values()))
            upright = self.sideways or slots * max(map(len, texts), default=0) < 85
            axes.bar_label(bars, texts, padding=2, fontsize=8, rotation=0 if upright else 90)
            style = {"textcoords": "offset points", "fontsize": 8, "color": colour, "annotation_clip": False}
            for at in (at + shift for at in range(len(categories)) if at + shift not in there):
                if self.sideways:
                    axes.annotate("n/a", (0, at), (2, 0), ha="left", va="center", **style)
                else:
                    axes.annotate("n/a", (at, 0), (0, 2), ha="center", va="bottom", **style)
            self.handles.append(axes.fill([], [], color=colour)[0])
            if self.sideways:
                found = [(bar.get_center()[1], bar.get_width()) for bar in bars]
            else:
                found = [(bar.get_center()[0], bar.get_height()) for bar in bars]
            drawn.append([[categories[round(at)], float(length)] for at, length in found])
        (axes.axvline if self.sideways else axes.axhline)(0, color="#333333", linewidth=0.8)
        axes.margins(**{"x" if self.sideways else "y": 0.14})
        return drawn

    def line(self) -> list[Pairs]:
        place, name = self._x_scale()
        drawn = []
        for index, series in enumerate(self.series):
            points = sorted(series["points"], key=lambda point: place(point[0]))
            xs, ys = [place(x) for x, _ in points], [math.nan if y is None else float(y) for _, y in points]
            # A point between two gaps has no line, so it needs a marker even where the others have none.
            gap = [True, *map(math.isnan, ys), True]
            marked = [len(xs) <= 60 or (gap[at] and gap[at + 2]) for at in range(len(xs))]
            style = {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 4, "markevery": marked}
            (line,) = self.axes.plot(
                xs, ys, color=self.colours[index], linewidth=1.6 if len(xs) < 500 else 0.7, **style
            )
            line.set_rasterized(len(xs) > 20_000)
            self.handles.append(line)
            drawn.append([[name(x), y] for x, y in line.get_xydata().tolist() if not math.isnan(y)])
        return drawn

    def scatter(self) -> list[Pairs]:
        place, name = self._x_scale()
        count = sum(len(series["points"]) for series in self.series)
        size, alpha = (26, 0.8) if count < 500 else (9, 0.5) if count < 10_000 else (3, 0.3)
        drawn = []
        for index, series in enumerate(self.series):
            xs, ys = zip(*((place(x), float(y)) for x, y in series["points"]), strict=True)
            style = {"color": self.colours[index], "marker": _MARKERS[index % len(_MARKERS)]}
            dots = self.axes.scatter(
                xs, ys, size, alpha=alpha, linewidths=0, rasterized=count > 5000, **style
            )
            self.handles += self.axes.plot([], [], linestyle="", **style)
            drawn.append([[name(x), y] for x, y in dots.get_offsets().tolist()])
        return drawn

    def histogram(self) -> list[Pairs]:
        drawn, edges, alone = [], list(map(float, self.data["edges"])), len(self.series) == 1
        for colour, series in zip(self.colours, self.series, strict=False):
            steps = self.axes.stairs(
                series["counts"],
                edges,
                fill=True,
                facecolor=(colour, 1 if alone else 0.3),
                edgecolor=colour,
                linewidth=1.2,
            )
            if alone and len(edges) < 80:
                self.axes.vlines(
                    edges[1:-1],
                    0,
                    list(map(min, series["counts"], series["counts"][1:])),
                    "white",
                    linewidth=0.7,
                )
            self.handles.append(steps)
            counts, lows, _ = steps.get_data()
            drawn.append(list(map(list, zip(lows.tolist(), counts.tolist(), strict=False))))
        self._number_axis(self.axes.xaxis, self.data["edges"], years=True)
        return drawn

    def finish(self, drawn: list[Pairs]) -> None:
        data, axes = self.data, self.axes
        across, measure = (axes.yaxis, axes.xaxis) if self.sideways else (axes.xaxis, axes.yaxis)
        across.set_label_text(self.label(data["x_label"], 30 if self.sideways else 80, 2))
        measure.set_label_text(self.label(data["y_label"], 70 if self.sideways else 48, 2))
        measure.grid(True)
        self._number_axis(measure, [y for points in drawn for _, y in points])
        if data["title"].strip():
            axes.set_title(self.label(data["title"], 60, 3), fontsize=12, pad=10)
        if data["group"]:
            lines = 2 if len(self.series) <= 10 else 1
            # Labels are set afterwards, since a legend skips one that starts with an underscore.
            legend = axes.legend(
                self.handles,
                ["-"] * len(self.handles),
                loc="upper left",
                bbox_to_anchor=(1.01, 1),
                fontsize=9,
            )
            legend.set_title(self.label(data["group"], 24))
            for text, series in zip(legend.get_texts(), self.series, strict=True):
                text.set_text(self.label(series["name"], 26, lines))

    def _x_scale(self) -> tuple[Callable[[Any], float], Callable[[float], Any]]:
        """Set up the x axis. Return the position of a value, and the value at a position."""
        axis, names = self.axes.xaxis, self.data.get("categories")
        if names is None:
            self._number_axis(axis, [x for series in self.series for x, _ in series["points"]], years=True)
            return float, float
        if places := _times(names):
            ordered = sorted(places.values())
            closest = min((b - a for a, b in pairwise(ordered)), default=0)
            if len(names) <= 12 and closest >= (ordered[-1] - ordered[0]) / 16:
                self._name_ticks({places[name]: name for name in names})
            else:
                self.axes.xaxis_date()
                self.axes.tick_params(axis="x", labelrotation=30)
                for tick in axis.get_ticklabels():
                    tick.set(ha="right", rotation_mode="anchor")
        else:
            places = {name: float(at) for at, name in enumerate(names)}
            self._name_ticks({places[name]: name for name in names[:: math.ceil(len(names) / 24)]})
        return places.__getitem__, {at: name for name, at in places.items()}.__getitem__

    def _name_ticks(self, ticks: dict[float, str]) -> None:
        labels = [self.label(name, 26) for name in ticks.values()]
        crowded = len(labels) * (max(map(_width, labels)) + 2) > 80
        style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        self.axes.set_xticks(list(ticks), labels, **style)

    def _number_axis(self, axis: Any, values: list[Any], *, years: bool = False) -> None:
        largest = max(map(abs, values))
        bins: Any = 5 if largest >= 1e7 and axis is self.axes.xaxis else "auto"
        whole = all(value % 1 == 0 for value in values)
        axis.set_major_locator(ticker.MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole))
        if (10_000 if years else 1000) <= largest < _PLAIN_BELOW:
            axis.set_major_formatter(lambda value, _: f"{round(value, 6) + 0.0:,.15g}".replace("-", "−"))


def _figure(value: float) -> str:
    if not 1 <= abs(value) < _PLAIN_BELOW:
        return f"{value:.3g}".replace("-", "−")
    return f"{value:,.2f}".removesuffix(".00").replace("-", "−")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _breaks(name: Any, width: int) -> bool:
    return any(_width(word) > width for word in ("(missing)" if name is None else str(name)).split())


def _wrap(text: str, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and _width(word) <= width < _width(f"{lines[-1]} {word}"):
            lines.append("")
        for character in f" {word}" if lines[-1] else word:
            if _width(lines[-1] + character) > width:
                lines.append("")
            lines[-1] += character
    return [line.strip() for line in lines]


def _times(names: list[str]) -> dict[str, float]:
    """Place ISO months, days and times on a time axis, unless one is none, or two are the same moment."""
    places = {}
    for name in names:
        if not (iso := _ISO.fullmatch(name)):
            return {}
        try:
            moment = datetime.fromisoformat(name if iso[1] else f"{name}-01")
        except ValueError:
            return {}
        if not 500 < moment.year < 9000:  # The axis' margins must be dates too.
            return {}
        places[name] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    return places if len(set(places.values())) == len(places) else {}


def _fonts(text: Iterable[str]) -> tuple[list[str], str]:
    """Return families that cover the text, and the characters that none has."""
    families = ["DejaVu Sans"]
    needed = {
        ord(c) for c in text if unicodedata.category(c) not in ("Cf", "Zs") and not "\ufe00" <= c <= "\ufe0f"
    }
    needed -= FT2Font(font_manager.findfont(families[0])).get_charmap().keys()
    # Not matplotlib's cached list, which lacks any font that was installed later.
    paths = font_manager.findSystemFonts() if needed else []
    for path in sorted(paths, key=lambda path: (not _PREFERRED.search(path), "Regular" not in path, path)):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(path)
            usable = font.scalable and not re.search("(?i)last ?resort|color", font.family_name)
            if usable and (covered := needed & font.get_charmap().keys()):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                needed -= covered
        if not needed:
            break
    return families, "".join(map(chr, sorted(needed)))


def _main() -> None:
    data = json.loads(sys.stdin.buffer.read())
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(_STYLE)
    labels = [data["title"], data["x_label"], data["y_label"], data["group"], *data.get("categories", ())]
    families, missing = _fonts(set("".join(map(str, [*labels, *(s["name"] for s in data["series"])]))))
    matplotlib.rcParams["font.family"] = families
    chart = _Chart(data)
    drawn = getattr(chart, data["kind"])()
    chart.finish(drawn)
    chart.figure.savefig(Path(data["folder"], "chart.png"))
    chart.figure.savefig(Path(data["folder"], "chart.svg"), metadata={"Date": None})
    report = {
        "drawn": drawn,
        "library": f"matplotlib {matplotlib.__version__}",
        "fonts": families,
        "missing": "".join(c for c in missing if c in chart.text),
        "shortened": chart.shortened,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    _main()
