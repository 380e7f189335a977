"""The README's chart of steady speed."""

import math
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from peers.bench import is_rlx
from peers.report import NAMES, ordered
from peers.works import WORKS

_COLUMNS = 3
_OURS, _THEIRS = "#1f6feb", "#afb8c1"


def draw(results: dict, path: Path) -> None:
    """A panel for each work, with a scale of its own that starts at zero."""
    works = ordered(results["steady"])
    rows, bars = math.ceil(len(works) / _COLUMNS), max(map(len, works.values()))
    figure = Figure((10, 0.4 + rows * (0.4 + 0.27 * bars)), layout="constrained")
    figure.suptitle(f"Training steps a second, with the same settings ({results['machine']})", fontsize=11)
    for place, (work, sides) in enumerate(works.items(), 1):
        speeds = [median(each["speeds"]) for each in sides.values()]
        axes = figure.add_subplot(rows, _COLUMNS, place)
        colours = [_OURS if is_rlx(side) else _THEIRS for side in sides]
        drawn = axes.barh([NAMES[side] for side in sides], speeds, 0.7, color=colours)
        axes.bar_label(drawn, fmt="{:,.0f}", padding=3, fontsize=9)
        axes.set_title(WORKS[work].title, loc="left", fontsize=10, fontweight="bold")
        axes.set(xlim=(0, 1.3 * max(speeds)), ylim=(bars - 0.5, -0.5), xticks=[], frame_on=False)
        axes.tick_params(length=0, labelsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "rlx"}):
        figure.savefig(path, dpi=150, metadata={"Date": None})
