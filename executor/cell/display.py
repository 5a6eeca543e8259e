"""Implements `display`, and sends the rich forms of a value as the cell's outputs."""

from __future__ import annotations

import sys

from . import imports, result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}
BINARY = ("image/png", "image/jpeg")


def _has(value: object, method: str) -> bool:
    """Returns whether a value has a method. A class does not count, nor does a mock."""
    try:
        return (
            not isinstance(value, type)
            and callable(getattr(value, method, None))
            and not hasattr(value, "_a_name_that_no_object_should_have_")
        )
    except Exception:
        return False


def _call(value: object, method: str, **arguments: object) -> Any:
    """Returns what a method such as _repr_html_ gives, without its metadata."""
    if not _has(value, method):
        return None
    try:
        data = getattr(value, method)(**arguments)
    except NotImplementedError:
        return None
    except Exception as error:
        result.warn(f"{type(value).__name__}.{method} failed: {type(error).__name__}: {error}")
        return None
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data


def _forms(value: object) -> dict[str, Any]:
    figure_class = getattr(sys.modules.get("matplotlib.figure"), "Figure", None)
    if figure_class and isinstance(value, figure_class):
        from . import figures

        return {"image/png": figures.rendered(value)}
    bundle = _call(value, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for mime, method in METHODS.items():
        if mime not in forms:
            forms[mime] = _call(value, method)
    return forms


def _as_bytes(mime: str, data: Any) -> bytes:
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    with imports.StandardPath():
        if mime in BINARY:
            return bytes(imports.load("binascii").a2b_base64(data))
        if mime == "application/json" and not isinstance(data, str):
            data = imports.load("json").dumps(data, ensure_ascii=False, default=str)
    return result.encoded(data)


def _send_forms(forms: dict[str, Any]) -> bool:
    """Returns whether one of the forms was a picture."""
    has_picture = False
    for mime in METHODS:
        # A picture may have several forms, and a reader could not tell them from several pictures.
        if forms.get(mime) is None or (has_picture and mime.startswith("image/")):
            continue
        try:
            data = _as_bytes(mime, forms[mime])
        except (TypeError, ValueError) as error:
            result.warn(f"a value's {mime} form is not valid: {error}")
            continue
        result.send("output", mime, data)
        has_picture |= mime.startswith("image/")
    return has_picture


def publish_display_data(data: dict[str, Any], *ignored: object, **options: object) -> None:
    if not _send_forms(data) and "text/plain" in data:
        print(data["text/plain"])


def display(*values: Any, raw: bool = False, **options: object) -> None:
    """Shows each value as a notebook would."""
    for value in values:
        if raw:
            publish_display_data(value)
        elif _has(value, "_ipython_display_"):
            value._ipython_display_()
        elif not _send_forms(_forms(value)):
            print(repr(value))


def clear_output(wait: bool = False) -> None:
    """Does nothing, since what a cell has shown cannot be taken back."""


def show_last_value(value: Any) -> None:
    result.send_text("text", "", repr(value))
    if _has(value, "_ipython_display_"):
        value._ipython_display_()
    else:
        _send_forms(_forms(value))


def _replace_ipython_functions(module: Any) -> None:
    for function in display, publish_display_data, clear_output:
        if function.__name__ in vars(module):
            setattr(module, function.__name__, function)


def _use_own_backend(matplotlib: Any) -> None:
    matplotlib.rcParams["backend"] = "module://outseal_cell.figures"


def _use_notebook_width(pandas: Any) -> None:
    """Outside a notebook, pandas fits a table to a terminal of 80 columns."""
    pandas.set_option("display.max_columns", 20)


def connect_libraries() -> None:
    """Makes libraries show things as they do in a notebook, if a cell ever imports them."""
    for name in "IPython.core.display_functions", "IPython.core.display":
        imports.after_import(name, _replace_ipython_functions)
    imports.after_import("matplotlib", _use_own_backend)
    imports.after_import("pandas", _use_notebook_width)
