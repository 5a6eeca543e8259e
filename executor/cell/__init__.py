"""The cell runner, which runs one cell inside a container and saves the variables in home.

It is imported as `outseal_cell`, and needs only the standard library of Python 3.9 or later. Every
cell pays for what the runner imports, so the modules import little at their top. In particular,
they import `typing` only for the type checker.
"""
