"""Says how to pickle what the pickle module refuses, or would bring back as something else.

A reducer returns what `__reduce__` would. cloudpickle's reducers for functions and classes are not
used, because they copy globals and closure cells, run `__init_subclass__` again, and forget a
function's file. Importing cloudpickle also takes longer than the rest of a cell.
"""

from __future__ import annotations

import gc
import io
import sys
import types

from . import imports, rebuild
from .lost import Lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Reduced = tuple[Any, ...]

IMMUTABLE_TYPE = 1 << 8
HEAP_TYPE = 1 << 9
FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__type_params__"),
)
METHOD_TYPES = (types.FunctionType, classmethod, staticmethod, property)
DESCRIPTOR_TYPES = (types.MemberDescriptorType, types.GetSetDescriptorType)
IMMUTABLE_BASES = (int, float, complex, str, bytes, tuple)
TYPE_VARIABLE_OPTIONS = ("bound", "covariant", "contravariant", "infer_variance", "default")
PICKLE_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
# For each kind of container, this gives the arguments with which its __init__ would fill it.
CONTENTS: dict[str, Callable[[Any, Any], tuple[Any, ...]]] = {
    "builtins.list": lambda base, it: (list(base.__iter__(it)),),
    "builtins.set": lambda base, it: (list(base.__iter__(it)),),
    "builtins.dict": lambda base, it: (list(base.items(it)),),
    "collections.OrderedDict": lambda base, it: (
        [(key, dict.get(it, key)) for key in base.keys(it)],
    ),
    "collections.defaultdict": lambda base, it: (it.default_factory, list(base.items(it))),
    "collections.deque": lambda base, it: (list(base.__iter__(it)), it.maxlen),
}

# Instances of these classes and of their subclasses belong to one process. Pickle accepts some of
# them, and would bring back a descriptor's number or a temporary folder's name.
UNSAVABLE = {
    "builtins.generator": "a generator",
    "builtins.async_generator": "a generator",
    "builtins.coroutine": "a coroutine",
    "builtins.memoryview": "a view of another object's memory",
    "_socket.socket": "a socket",
    "_thread.lock": "a lock",
    "_thread.RLock": "a lock",
    "threading.Thread": "a thread",
    "subprocess.Popen": "a process",
    "multiprocessing.process.BaseProcess": "a process",
    "multiprocessing.pool.Pool": "a pool of processes",
    "multiprocessing.connection._ConnectionBase": "a connection to another process",
    "multiprocessing.managers.BaseProxy": "a connection to another process",
    "concurrent.futures._base.Executor": "a pool of workers",
    "asyncio.events.AbstractEventLoop": "an event loop",
    "_asyncio.Future": "a task of an event loop",
    "selectors.BaseSelector": "a selector of open files",
    "sqlite3.Connection": "a database connection",
    "sqlite3.Cursor": "a database cursor",
    "mmap.mmap": "a file that is mapped into memory",
    "tempfile.TemporaryDirectory": "a temporary folder",
    "tempfile._TemporaryFileWrapper": "a temporary file",
    "weakref.finalize": "a finalizer",
}


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


class Call:
    """Is pickled as a call, which is made at that point of the loading."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.reduced = function, arguments

    def __reduce__(self) -> Reduced:
        return self.reduced


def with_state(reduced: Reduced, setter: Callable[[Any, Any], object], state: object) -> Reduced:
    """Adds a state that is loaded after the object exists, and so may refer to the object."""
    return reduced[0], reduced[1], state, None, None, setter


def _closure(function: Any) -> Any:
    """Gives an annotation in a class only those of the class's attributes that it uses."""
    code = function.__code__
    if "__classdict__" not in code.co_freevars:
        return function.__closure__
    cells = dict(zip(code.co_freevars, function.__closure__))
    names = cells["__classdict__"].cell_contents
    used = {name: names[name] for name in code.co_names if name in names}
    return tuple({**cells, "__classdict__": types.CellType(used)}.values())


def reduce_function(function: Any) -> Reduced:
    # Since Python 3.14, reading __annotations__ evaluates them.
    annotations = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    names = [name for name in (*FUNCTION_ATTRIBUTES, annotations) if hasattr(function, name)]
    made = rebuild.new_function, (function.__code__, function.__globals__, _closure(function))
    return with_state(made, rebuild.set_attributes, {key: getattr(function, key) for key in names})


def _class_attributes(names: Any) -> dict[str, Any]:
    """Returns the attributes of a class, without those that Python makes for each class."""
    return {
        name: value
        for name, value in names.items()
        if name not in ("_abc_impl", "__slotnames__")
        and not (type(value) in DESCRIPTOR_TYPES and value.__name__ == name)
    }


def reduce_class(kind: Any) -> Reduced:
    if not is_written_in_python(kind):
        for name, value in vars(types).items():
            if value is kind:
                return getattr, (types, name)
        raise Lost(f"the class {full_name(kind)}, which cannot be imported")
    attributes = _class_attributes(vars(kind))
    # The placeholders keep the attributes in their order. The one for __hash__ makes the loading
    # fail if an instance is hashed too early, which would leave it in the wrong place in a set.
    body = {name: None for name in attributes if not name.startswith("_") or name == "__hash__"}
    body["__qualname__"] = kind.__qualname__
    for name in "__module__", "__slots__", "__orig_bases__":
        if name in attributes:
            body[name] = attributes[name]
    # The methods are set first, since another attribute may hold instances that must be hashed.
    names = sorted(attributes, key=lambda name: not isinstance(attributes[name], METHOD_TYPES))
    names.sort(key=lambda name: name not in ("__hash__", "__eq__"))
    steps = [Call(rebuild.set_class_attribute, kind, name, attributes[name]) for name in names]
    if "_abc_impl" in vars(kind):
        abc = imports.load("abc")
        registered = filter(None, [reference() for reference in abc._get_dump(kind)[0]])
        steps += [Call(abc.ABCMeta.register, kind, subclass) for subclass in registered]
    made = rebuild.new_class, (type(kind), kind.__name__, kind.__bases__, body)
    return with_state(made, rebuild.nothing, steps)


def is_written_in_python(kind: type) -> bool:
    """Tells a class statement's class from an extension's, whose instances have hidden fields."""
    if not kind.__flags__ & HEAP_TYPE or kind.__flags__ & IMMUTABLE_TYPE:
        return False
    constructor = vars(kind).get("__new__")
    if getattr(constructor, "__self__", None) is kind:
        return False
    return not any(
        type(value) in (types.WrapperDescriptorType, types.MethodDescriptorType)
        and value.__objclass__ is kind
        for value in vars(kind).values()
    )


def built_in_base(kind: Any) -> Any:
    while is_written_in_python(kind):
        kind = kind.__base__
    return kind


def has_pickle_hooks(kind: type) -> bool:
    """Returns whether a class says how to pickle it. Counter does, but would drop attributes."""
    bases = [it for it in kind.__mro__ if full_name(it) != "collections.Counter"]
    bases = list(filter(is_written_in_python, bases))
    return any(hook in vars(base) for base in bases for hook in PICKLE_HOOKS)


def can_copy_directly(kind: type) -> bool:
    base = built_in_base(kind)
    is_known = base in (object, frozenset, *IMMUTABLE_BASES) or full_name(base) in CONTENTS
    return is_known or issubclass(base, BaseException)


def reduce_instance(instance: Any, base: Any) -> Reduced:
    """Copies an instance without the `__new__`, `__init__` or `__setitem__` of its class.

    Pickle calls those, although they have already had their effect on the instance. `base` is the
    class's built-in base.
    """
    kind = type(instance)
    arguments: tuple[Any, ...] = ()
    contents, slots = None, []
    if base in IMMUTABLE_BASES:
        arguments = base.__getnewargs__(instance)
    elif base is frozenset:
        arguments = (list(base.__iter__(instance)),)
    elif issubclass(base, BaseException):
        arguments = base.__reduce__(instance)[1]
        if instance.__cause__:
            slots.append((vars(BaseException)["__cause__"], instance.__cause__))
    elif base is not object:
        contents = CONTENTS[full_name(base)](base, instance)
    for owner in kind.__mro__:
        for slot in vars(owner).values() if "__slots__" in vars(owner) else ():
            if type(slot) is types.MemberDescriptorType and slot.__objclass__ is owner:
                try:
                    slots.append((slot, slot.__get__(instance)))
                except AttributeError:
                    continue
    attributes = object.__getattribute__(instance, "__dict__") if kind.__dictoffset__ else None
    made = rebuild.new_instance, (kind, base, *arguments)
    return with_state(made, rebuild.fill_instance, (base, contents, attributes, slots))


def _reduce_cell(cell: Any) -> Reduced:
    try:
        contents = cell.cell_contents
    except ValueError:
        return rebuild.new_cell, ()
    # Since Python 3.14, the annotations in a class hold the inner dictionary of that class.
    if type(contents) is dict and "__static_attributes__" in contents:
        contents = _class_attributes(contents)
    return with_state((rebuild.new_cell, ()), rebuild.set_attributes, {"cell_contents": contents})


def _reduce_file(file: Any) -> Reduced:
    raw = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    if not file.closed:
        raise Lost("an open file")
    if type(raw) is not io.FileIO:
        raise Lost("a closed stream")
    details = file.name, getattr(file, "mode", raw.mode), getattr(file, "encoding", None)
    return rebuild.new_closed_file, (type(file).__name__, *details)


def _reduce_view(view: Any) -> Reduced:
    """A view of a dictionary must follow later changes, so the dictionary itself is saved."""
    (mapping,) = gc.get_referents(view)
    kind, _, method = type(view).__name__.partition("_")
    owner = dict if kind == "dict" else imports.load("collections").OrderedDict
    return getattr(owner, method), (mapping,)


def _reduce_weak_reference(reference: Any) -> Reduced:
    target = reference()
    if reference.__callback__:
        raise Lost("a weak reference with a callback")
    return imports.load("_weakref").ref, (Call(set) if target is None else target,)


def _with_attributes(reduced: Reduced, value: object, *left_out: str) -> Reduced:
    attributes = {key: held for key, held in vars(value).items() if key not in left_out}
    return with_state(reduced, rebuild.set_attributes, attributes)


def _reduce_cached_function(cached: Any) -> Reduced:
    made = rebuild.new_cached_function, (cached.__wrapped__, cached.cache_parameters())
    return _with_attributes(made, cached, "cache_parameters")


def _reduce_decimal_context(context: Any) -> Reduced:
    """The current context stays the current one, and settings.py saves its state."""
    current = imports.load("decimal").getcontext
    return (current, ()) if context is current() else context.__reduce__()


def _reduce_with_cloudpickle(value: object) -> Reduced:
    with imports.StandardPath():
        table = imports.load("outseal_cell.cloudpickle").Pickler.dispatch_table
    return tuple(table[type(value)](value))


def reduce_named(value: Any, name: str) -> Reduced | str:
    """Handles an object that pickle saves as a name, which is no use if a cell defined it."""
    module = getattr(value, "__module__", None)
    kind = full_name(type(value))
    if kind == "typing.TypeVar":
        options = {key: getattr(value, f"__{key}__", None) for key in TYPE_VARIABLE_OPTIONS}
        options = {key: option for key, option in options.items() if option}
        return rebuild.new_typing_object, ("TypeVar", (name, *value.__constraints__), options)
    if kind == "typing.TypeAliasType" and module == "__main__":
        options = {"type_params": value.__type_params__}
        return rebuild.new_typing_object, ("TypeAliasType", (name, value.__value__), options)
    if kind == "functools._lru_cache_wrapper":
        found: Any = sys.modules.get(module or "") if module != "__main__" else None
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is value else _reduce_cached_function(value)
    if module != "__main__":
        return name
    if is_written_in_python(type(value)) and can_copy_directly(type(value)):
        return reduce_instance(value, built_in_base(type(value)))
    raise Lost(f"an object of the class {kind}, which cannot be saved")


BY_CLASS: dict[str, Callable[[Any], Reduced]] = {
    "builtins.cell": _reduce_cell,
    "builtins.method": lambda it: (rebuild.new_method, (it.__func__, it.__self__)),
    "builtins.classmethod": lambda it: (classmethod, (it.__func__,)),
    "builtins.staticmethod": lambda it: (staticmethod, (it.__func__,)),
    "builtins.property": lambda it: (property, (it.fget, it.fset, it.fdel, it.__doc__)),
    "builtins.mappingproxy": lambda it: (rebuild.new_mapping_proxy, (*gc.get_referents(it),)),
    "builtins.weakref": _reduce_weak_reference,
    "weakref.ReferenceType": _reduce_weak_reference,
    "functools.cached_property": lambda it: _with_attributes((type(it), (it.func,)), it, "lock"),
    "decimal.Context": _reduce_decimal_context,
    "_struct.Struct": lambda it: (type(it), (it.format,)),
    **dict.fromkeys(
        ["builtins.getset_descriptor", "builtins.member_descriptor"],
        lambda it: (rebuild.class_attribute, (it.__objclass__, it.__name__)),
    ),
    **dict.fromkeys(
        ["weakref.WeakKeyDictionary", "weakref.WeakValueDictionary"],
        lambda it: (type(it), (), None, None, iter(list(it.items()))),
    ),
    "_weakrefset.WeakSet": _reduce_with_cloudpickle,
    "abc.abstractproperty": _reduce_with_cloudpickle,
    "abc.abstractclassmethod": _reduce_with_cloudpickle,
    "abc.abstractstaticmethod": _reduce_with_cloudpickle,
    **{
        f"builtins.{kind}_{method}": _reduce_view
        for kind in ("dict", "odict")
        for method in ("keys", "values", "items")
    },
    **{
        f"_io.{kind}": _reduce_file
        for kind in [
            "FileIO",
            "BufferedReader",
            "BufferedWriter",
            "BufferedRandom",
            "TextIOWrapper",
        ]
    },
}
