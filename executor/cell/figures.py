"""A matplotlib backend that sends figures as the cell's outputs, as Jupyter's inline one does."""

from __future__ import annotations

import io
import weakref
from typing import Any

from . import imports, result

_open_figures = imports.load("matplotlib._pylab_helpers").Gcf
_shown: weakref.WeakSet[Any] = weakref.WeakSet()

# matplotlib looks for this name, and for `show`.
FigureCanvas = imports.load("matplotlib.backends.backend_agg").FigureCanvasAgg


def new_figure_manager(number: int, *arguments: Any, **options: Any) -> Any:
    figure_class = options.pop("FigureClass", imports.load("matplotlib.figure").Figure)
    return new_figure_manager_given_figure(number, figure_class(*arguments, **options))


def new_figure_manager_given_figure(number: int, figure: Any) -> Any:
    return FigureManager(FigureCanvas(figure), number)


class FigureManager(imports.load("matplotlib.backend_bases").FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        _send_if_new(self.canvas.figure)


def rendered(figure: Any) -> bytes | None:
    """Returns the figure as a PNG file, or None if it is empty."""
    if not any([figure.axes, figure.lines, figure.texts, figure.images, figure.patches]):
        return None
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight", dpi="figure")
    # matplotlib marks the figure as stale again when something in it changes.
    figure.stale = False
    _shown.add(figure)
    return picture.getvalue()


def _send_if_new(figure: Any) -> None:
    if figure.stale or figure not in _shown:
        picture = rendered(figure)
        if picture:
            result.send("output", "image/png", picture)


def show(*arguments: object, **options: object) -> None:
    """Shows and closes every open figure."""
    try:
        for manager in sorted(_open_figures.get_all_fig_managers(), key=lambda it: it.num):
            _send_if_new(manager.canvas.figure)
    finally:
        _open_figures.destroy_all()
