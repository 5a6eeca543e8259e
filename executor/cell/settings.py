"""Reads and sets the state of modules that notebooks commonly change, such as random seeds.

SETTINGS maps a module's name to a function that reads its state, and one that sets it. Neither is
called unless something else has imported the module.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _set_numpy(numpy: Any, state: Any) -> None:
    printing, errors = state
    numpy.seterr(**errors)
    known = numpy.get_printoptions()
    numpy.set_printoptions(**{key: value for key, value in printing.items() if key in known})


def _read_pandas(pandas: Any) -> dict[str, Any]:
    config = sys.modules["pandas._config.config"]
    changed = {}
    for name, option in config._registered_options.items():
        value = config._global_config
        for part in name.split("."):
            value = value[part]
        if value != option.defval or name == "display.max_columns":
            changed[name] = value
    return changed


def _set_pandas(pandas: Any, options: dict[str, Any]) -> None:
    for name, value in options.items():
        pandas.set_option(name, value)


def _read_matplotlib(matplotlib: Any) -> dict[str, Any]:
    original = dict(dict.items(matplotlib.rcParamsOrig))
    now = dict.items(matplotlib.rcParams)
    return {key: value for key, value in now if key != "backend" and value != original.get(key)}


def _set_decimal(decimal: Any, context: Any) -> None:
    for name in "prec", "rounding", "Emin", "Emax", "capitals", "clamp", "flags", "traps":
        setattr(decimal.getcontext(), name, getattr(context, name))


def _read_warnings(warnings: Any) -> list[Any]:
    def text(pattern: Any) -> Any:
        return pattern if pattern is None or isinstance(pattern, str) else (pattern.pattern,)

    return [
        (action, text(message), kind.__module__, kind.__qualname__, text(module), line)
        for action, message, kind, module, line in warnings.filters
    ]


def _set_warnings(warnings: Any, filters: list[Any]) -> None:
    def pattern(text: Any, ignores_case: bool) -> Any:
        if not isinstance(text, tuple):
            return text
        import re

        return re.compile(text[0], re.IGNORECASE if ignores_case else 0)

    restored = []
    for action, message, home, name, module, line in filters:
        kind = getattr(sys.modules.get(home), name, None)
        if kind:
            restored.append((action, pattern(message, True), kind, pattern(module, False), line))
    others = [entry for entry in warnings.filters if entry not in restored]
    warnings.resetwarnings()
    warnings.filters.extend(restored + others)


def _read_handler(logging: Any, handler: Any) -> Any:
    """Describes a handler that writes to stdout, stderr or a file, and returns None for others."""
    if type(handler) is logging.FileHandler:
        target = handler.baseFilename
    elif type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        target = "stdout" if handler.stream is sys.stdout else "stderr"
    else:
        return None
    is_standard = type(handler.formatter) is logging.Formatter
    return target, handler.level, handler.formatter if is_standard else None


def _read_logging(logging: Any) -> dict[str, Any]:
    loggers = {}
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.items()]:
        if isinstance(logger, logging.Logger):
            handlers = list(filter(None, (_read_handler(logging, it) for it in logger.handlers)))
            if handlers or logger.level or not logger.propagate:
                loggers[name] = logger.level, logger.propagate, handlers
    return loggers


def _set_logging(logging: Any, loggers: dict[str, Any]) -> None:
    for name, (level, propagates, handlers) in loggers.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = propagates
        # A library adds its own handlers as it is imported, and they must not be doubled.
        is_library = name and name != "__main__" and _is_module(name.partition(".")[0])
        for target, handler_level, formatter in () if logger.handlers or is_library else handlers:
            if target in ("stdout", "stderr"):
                handler = logging.StreamHandler(getattr(sys, target))
            else:
                handler = logging.FileHandler(target, delay=True)
            handler.setLevel(handler_level)
            handler.setFormatter(formatter)
            logger.addHandler(handler)


def _is_module(name: str) -> bool:
    import importlib.util

    return name in sys.modules or importlib.util.find_spec(name) is not None


SETTINGS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    "random": (lambda it: it.getstate(), lambda it, state: it.setstate(state)),
    "numpy.random": (lambda it: it.get_state(legacy=False), lambda it, state: it.set_state(state)),
    "numpy": (lambda it: (it.get_printoptions(), it.geterr()), _set_numpy),
    "pandas": (_read_pandas, _set_pandas),
    "matplotlib": (_read_matplotlib, lambda it, state: it.rcParams.update(state)),
    "sklearn": (lambda it: it.get_config(), lambda it, state: it.set_config(**state)),
    "decimal": (lambda it: it.getcontext().copy(), _set_decimal),
    "logging": (_read_logging, _set_logging),
    "warnings": (_read_warnings, _set_warnings),
}


def read_settings() -> dict[str, Any]:
    """Returns the state of each module of SETTINGS that has been imported."""
    states = {}
    for module in SETTINGS.keys() & sys.modules.keys():
        try:
            states[module] = SETTINGS[module][0](sys.modules[module])
        except Exception:
            continue  # The module is not the expected one, but has the same name.
    return states
