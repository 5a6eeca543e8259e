"""Holds the functions that saved pickles call in order to rebuild values.

Pickles refer to these functions by name, so their names and arguments are part of the format.
"""

from __future__ import annotations

import sys
import types

from . import imports
from .lost import Lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .files import Folder

# This is the folder that is being restored from.
folder: Folder


def set_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def nothing(*arguments: object) -> None:
    """Takes the place of a state setter when loading the state has already done the work."""


def new_function(code: Any, global_names: dict[str, Any], closure: Any) -> Any:
    return types.FunctionType(code, global_names, None, None, closure)


def new_cell() -> Any:
    return types.CellType()


def new_method(function: Any, instance: object) -> Any:
    return types.MethodType(function, instance)


def new_mapping_proxy(mapping: Any) -> Any:
    return types.MappingProxyType(mapping)


def new_cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return imports.load("functools").lru_cache(**parameters)(function)


def new_typing_object(kind: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Makes a TypeVar or an alias, which takes its module from the code that makes it."""
    make = getattr(imports.load("typing"), kind)
    names = {"__name__": "__main__", "make": make, "arguments": arguments, "options": options}
    return eval("make(*arguments, **options)", names)


def new_class(metaclass: Any, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
    """Makes an empty class, without running again the hooks that a cell's classes have."""
    hooks = {
        ancestor: vars(ancestor)["__init_subclass__"]
        for base in bases
        for ancestor in base.__mro__
        if ancestor.__module__ == "__main__" and "__init_subclass__" in vars(ancestor)
    }
    for ancestor in hooks:
        type.__delattr__(ancestor, "__init_subclass__")
    try:
        made = type.__new__(metaclass, name, bases, body)
    finally:
        for ancestor, hook in hooks.items():
            type.__setattr__(ancestor, "__init_subclass__", hook)
    abc = imports.load("abc")
    if issubclass(metaclass, abc.ABCMeta):
        abc._abc_init(made)
    return made


def set_class_attribute(owner: type, name: str, value: object) -> None:
    type.__setattr__(owner, name, value)


def class_attribute(owner: type, name: str) -> Any:
    return vars(owner)[name]


def new_instance(kind: type, base: Any, *arguments: object) -> Any:
    """Makes an instance as its built-in base would, without running the class's own code."""
    made = base.__new__(kind, *arguments)
    if issubclass(base, BaseException):
        base.__init__(made, *arguments)
    return made


def fill_instance(instance: Any, state: tuple[Any, Any, Any, Any]) -> None:
    base, contents, attributes, slots = state
    if base.__name__ == "OrderedDict":  # Its __init__ would call the class's own __setitem__.
        for key, value in contents[0]:
            base.__setitem__(instance, key, value)
    elif contents is not None:
        base.__init__(instance, *contents)
    if attributes is not None:
        object.__setattr__(instance, "__dict__", attributes)
    for slot, value in slots:
        slot.__set__(instance, value)


def new_closed_file(kind: str, name: object, mode: str, encoding: str | None) -> Any:
    buffering = 0 if kind == "FileIO" else -1
    with open("/dev/null", mode.replace("x", "w"), buffering, encoding) as file:
        buffer: Any = getattr(file, "buffer", file)
        getattr(buffer, "raw", buffer).name = name
    return file


def module_global(module: str, name: str, kind: str, contents: Any) -> Any:
    """Returns a module's global. If it is a container of plain data, it gets its contents back."""
    names = imports.globals_of(imports.load(module))
    value = names.get(name)
    if name not in names or type(value).__name__ != kind:
        if contents is None:
            raise Lost(f"it was {module}.{name}, which a new import of {module} does not have")
        return contents
    if contents is not None and value != contents:
        container: Any = value
        container.clear()
        (container.extend if kind == "list" else container.update)(contents)
    return value


def constant(module: str, name: str, data: bytes) -> str:
    """Returns the one string object that a constant has, since code may compare it with `is`."""
    text = sys.intern(data.decode(errors="surrogatepass"))
    held = imports.globals_of(imports.load(module)).get(name)
    return held if type(held) is str and held == text else text


def replace_module_global(module: str, name: str, value: object) -> None:
    """Gives a restored value to one of the user's modules, and to those that imported it."""
    names = vars(imports.load(module))
    fresh = names.get(name)
    names[name] = value
    if type(fresh) is type(value):
        for other in filter(imports.own_file, list(sys.modules.values())):
            vars(other).update({key: value for key, held in vars(other).items() if held is fresh})
