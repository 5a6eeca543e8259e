"""Holds Python for the cells of tests, so that a cell can display anything without a library."""

# `Displayed(png=b"...")` has a `_repr_png_` method, and so on for each keyword.
DISPLAYED = """
def Displayed(**forms):
    methods = {f"_repr_{name}_": lambda self, form=form: form for name, form in forms.items()}
    return type("Displayed", (), {**methods, "__repr__": lambda self: "<displayed>"})()
"""
