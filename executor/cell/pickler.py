"""Pickles values, and notes each object whose identity matters so that sharing can be kept.

Objects that live outside the pickle become persistent ids, which loading.py resolves.
"""

from __future__ import annotations

import _pickle
import builtins
import copyreg
import marshal
import sys
import types

from . import execution, files, imports, lost, reducers
from .lost import Lost
from .module_globals import ModuleGlobals, is_importable, string_constants

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Reducer = Callable[["Pickler", Any], Any]

ATOMS = frozenset([str, bytes, int, float, complex, bool, type(None)])
# No program can tell an instance of these from a copy, except with `is`.
VALUE_CLASSES = {
    *("builtins.range", "builtins.slice", "builtins.code", "re.Pattern", "decimal.Decimal"),
    *("datetime.date", "datetime.time", "datetime.timedelta", "pathlib.PurePath"),
    *("numpy.dtype", "numpy.number", "numpy.character", "logging.Logger"),
}
PANDAS_PARTS = ("Block", "BlockValuesRefs", "SingleBlockManager", "Index", "NDFrame")
INSTANCE_HOOKS = ("__new__", "__getattr__", "__getattribute__", "__slots__")
# Bytecode, and the inner parts of a class, are valid only for the Python that made them.
THIS_PYTHON = (
    "{}.{}".format(*sys.version_info),
    sys.modules["_frozen_importlib_external"].MAGIC_NUMBER,
)
# marshal's output depends on reference counts, so each code object is marshalled only once.
_marshalled: dict[int, tuple[types.CodeType, bytes]] = {}


class SharedState:
    """Holds what all the picklers of one save have in common."""

    def __init__(self, namespace: dict[str, Any], values: list[Any]) -> None:
        self.namespace = namespace
        self.module_globals = ModuleGlobals(namespace)
        self.variable_ids = set(map(id, values))
        self.classes: dict[int, tuple[type, bool, Reducer]] = {}
        # These are the globals of the user's own modules that the variables refer to.
        self.own_globals: dict[tuple[str, str], object] = {}
        # These are the cells that the saved code came from, and the names that it mentions.
        self.filenames: set[str] = set()
        self.mentioned: set[str] = set()
        # arrays.py keeps these, by the id of the array that owns the memory.
        self.stored_arrays: dict[int, tuple[object, list[list[str]] | None]] = {}
        self.sole_views: dict[int, object] = {}
        self._constants: dict[str, dict[int, Any]] = {}

    def constants(self, module: str) -> dict[int, Any]:
        if module not in self._constants:
            self._constants[module] = string_constants(module)
        return self._constants[module]

    def about(self, kind: type) -> tuple[type, bool, Reducer]:
        """Returns a class, whether its instances are mere values, and the reducer for them."""
        if id(kind) not in self.classes:
            ancestors = list(map(reducers.full_name, kind.__mro__))
            is_value = not VALUE_CLASSES.isdisjoint(ancestors) and kind.__module__ != "__main__"
            self.classes[id(kind)] = kind, is_value, _choose_reducer(kind, ancestors)
        return self.classes[id(kind)]


class Pickler(_pickle.Pickler):
    """Writes one pickle.

    `place` is called once for each object whose identity matters. It returns None if the object
    belongs in this pickle, and otherwise the persistent id by which to refer to it.
    """

    def __init__(
        self, shared: SharedState, writer: files.PickleWriter, place: Callable[[object], Any]
    ) -> None:
        super().__init__(writer, files.PROTOCOL)
        self.shared, self.writer, self.place = shared, writer, place
        # This holds the objects, so that no temporary one can pass its id on to another.
        self.seen: dict[int, object] = {}
        self.references: dict[int, tuple[object, Any]] = {}
        self.files: set[str] = set()
        self.needs_this_python = False
        self.last_class: type = object
        # Code may compare the constants of the cells, or of an instance's module, with `is`.
        self.constants = dict(shared.constants("__main__"))
        self.classes_met: set[int] = set()

    def write(self, values: list[Any]) -> None:
        try:
            self.dump(values)
        except (Lost, RecursionError, KeyboardInterrupt):
            raise
        except BaseException as error:
            kind = reducers.full_name(self.last_class).removeprefix("builtins.")
            reason = f"an object of the class {kind}, which cannot be saved"
            if not str(error).startswith("cannot pickle"):
                reason += f" ({type(error).__name__}: {error})"
            raise Lost(reason) from None
        finally:
            self.clear_memo()

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self.constants.get(id(value))
        # A NaN goes on, because code compares numpy.nan and math.nan with `is`.
        if type(kind) is type and kind in ATOMS and value == value:
            return None
        key = id(value)
        if key in self.seen:
            return None
        if key in self.references:
            return self.references[key][1]
        if kind is tuple or kind is frozenset:
            if key not in self.shared.variable_ids or not value:
                return None
            reference = self.place(value)
        elif self._has_no_identity(value, kind):
            return None
        else:
            reference = self._outside_reference(value, kind)
            if kind is float and reference is None:
                return None
            reference = reference or self.place(value)
        if reference is None:
            self.seen[key] = value
        else:
            self.references[key] = value, reference
        return reference

    def _has_no_identity(self, value: Any, kind: type) -> bool:
        """Returns whether each pickle may have its own copy of an object, or its name."""
        if kind is list or kind is dict:
            return False
        if kind is types.FunctionType or issubclass(kind, type):
            return is_importable(value)
        if kind is types.BuiltinFunctionType:
            return isinstance(value.__self__, types.ModuleType)
        return self.shared.about(kind)[1] and id(value) not in self.shared.variable_ids

    def _outside_reference(self, value: Any, kind: type) -> Any:
        shared = self.shared
        if value is shared.namespace:
            return ("namespace",)
        if kind is lost.ExplainingBuiltins:
            value = vars(builtins)
        if issubclass(kind, types.ModuleType):
            name = imports.globals_of(value).get("__name__", "")
            if sys.modules.get(name) is value:
                return "module", name
            name = shared.module_globals.dictionaries.get(id(imports.globals_of(value)))
            if name is None:
                raise Lost("a module that was not imported by name")
            return "module", name
        if id(value) in shared.module_globals.dictionaries:
            return "globals", shared.module_globals.dictionaries[id(value)]
        found = shared.module_globals.find(value)
        return self._global_reference(value, kind, *found) if found else None

    def _global_reference(self, value: Any, kind: type, module: str, name: str) -> Any:
        is_definition = kind is types.FunctionType or issubclass(kind, type)
        if (value if is_definition else kind).__module__ == "__main__":
            return None
        if self.shared.about(kind)[1]:
            return None
        if imports.own_file(sys.modules[module]) and not is_definition and not _is_marker(value):
            # A cell may have changed this object, so it is saved and later given to the module.
            self.shared.own_globals[module, name] = value
            return None
        contents = None
        if kind in (list, dict, set) and module != "sys" and not name.startswith("_"):
            items = [*value, *value.values()] if kind is dict else value
            if ATOMS.issuperset(map(type, items)):
                contents = value.copy()
        return "global", module, name, kind.__name__, contents

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType or issubclass(kind, type):
            if is_importable(value) or value is type(None):
                return NotImplemented
            self.needs_this_python = True
            is_function = kind is types.FunctionType
            return (reducers.reduce_function if is_function else reducers.reduce_class)(value)
        self.last_class = kind
        if id(kind) not in self.classes_met:
            self.classes_met.add(id(kind))
            self.constants.update(self.shared.constants(str(kind.__module__)))
        return self.shared.about(kind)[2](self, value)


def _is_marker(value: object) -> bool:
    """Returns whether an object has no state, as with a sentinel."""
    kind = type(value)
    if kind is object or kind is float:
        return True
    is_simple = reducers.built_in_base(kind) is object and not hasattr(kind, "__slots__")
    return is_simple and getattr(value, "__dict__", None) == {}


def _reduce_code(pickler: Pickler, code: types.CodeType) -> Any:
    pickler.needs_this_python = True
    pickler.shared.filenames.add(code.co_filename)
    for part in execution.nested_code(code):
        pickler.shared.mentioned.update(part.co_names)
    if id(code) not in _marshalled:
        _marshalled[id(code)] = code, marshal.dumps(code)
    return marshal.loads, (_marshalled[id(code)][1],)


def _reduce_as_usual(pickler: Pickler, value: Any) -> Any:
    registered = copyreg.dispatch_table.get(type(value))
    reduced: Any = registered(value) if registered else value.__reduce_ex__(files.PROTOCOL)
    return reducers.reduce_named(value, reduced) if isinstance(reduced, str) else reduced


def _reduce_simple_instance(pickler: Pickler, value: Any) -> Any:
    """Leaves an instance to pickle, which is faster, unless something else holds its `__dict__`."""
    # The instance and the argument are two references.
    if sys.getrefcount(value.__dict__) > 2:
        return reducers.reduce_instance(value, object)
    return NotImplemented


def _refuse(reason: str) -> Reducer:
    def refuse(pickler: Pickler, value: object) -> None:
        raise Lost(reason)

    return refuse


def _choose_reducer(kind: type, ancestors: list[str]) -> Reducer:
    if kind is types.CodeType:
        return _reduce_code
    if ancestors[0] in reducers.BY_CLASS:
        return lambda pickler, value: reducers.BY_CLASS[ancestors[0]](value)
    for name in ancestors:
        if name in reducers.UNSAVABLE:
            return _refuse(reducers.UNSAVABLE[name])
    package = kind.__module__.partition(".")[0] if isinstance(kind.__module__, str) else ""
    if "numpy.ndarray" in ancestors and (package == "numpy" or not reducers.has_pickle_hooks(kind)):
        from .arrays import reduce_array

        return reduce_array
    if package == "pandas" and any(base.__name__ in PANDAS_PARTS for base in kind.__mro__):
        from .arrays import reduce_pandas_part

        return lambda pickler, value: reduce_pandas_part(value)
    if kind in copyreg.dispatch_table or not reducers.can_copy_directly(kind):
        return _reduce_as_usual

    is_saved_class = reducers.is_written_in_python(kind) and not is_importable(kind)
    built_in_base = reducers.built_in_base(kind)
    # Pickle looks a member up in its enumeration, which is still empty while it is being loaded.
    if is_saved_class and "enum.Enum" in ancestors:
        return lambda pickler, value: reducers.reduce_instance(value, built_in_base)
    if reducers.has_pickle_hooks(kind) or not reducers.is_written_in_python(kind):
        return _reduce_as_usual
    is_hooked = any(hook in vars(base) for base in kind.__mro__[:-1] for hook in INSTANCE_HOOKS)
    if built_in_base is object and not is_hooked:
        return _reduce_simple_instance
    is_users = is_saved_class or imports.own_file(sys.modules.get(kind.__module__))
    if is_users or issubclass(kind, BaseException) or ancestors[0] == "collections.Counter":
        return lambda pickler, value: reducers.reduce_instance(value, built_in_base)
    return _reduce_as_usual
