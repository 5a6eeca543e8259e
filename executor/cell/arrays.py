"""Pickles NumPy's arrays and pandas' blocks so that they share memory as they did.

The array that owns some memory is its "owner". An owner's bytes go into a file of their own, and
any other array is saved as a position in its owner. Pickles refer to the functions that rebuild
arrays by name, so their names and arguments are part of the format.
"""

from __future__ import annotations

import _pickle
import itertools
import operator
import sys

from . import files, imports, rebuild
from .lost import Lost
from .reducers import Call, full_name, with_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .pickler import Pickler
    from .reducers import Reduced

# The data of a smaller array stays in the pickle.
OWN_FILE_BYTES = 16 << 10
# An array of only these needs no search for shared objects, since none of them can change.
PLAIN_ITEMS = {
    *(f"builtins.{name}" for name in ["str", "bytes", "int", "float", "bool", "NoneType"]),
    *(f"datetime.{name}" for name in ["date", "time", "datetime", "timedelta"]),
    *("decimal.Decimal", "numpy.str_", "numpy.float64", "numpy.int64"),
}
PLAIN_PANDAS_ITEMS = ("NAType", "NaTType", "Timestamp", "Timedelta")


def _plain(array: Any) -> Any:
    numpy = imports.load("numpy")
    return numpy.ndarray.view(array, numpy.ndarray)


def _in_memory_order(array: Any) -> Any:
    """Returns a view of all items in one dimension, or None if the array's memory has gaps."""
    axes = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    ordered = _plain(array).transpose(axes)
    return ordered.reshape(-1) if ordered.flags.c_contiguous else None


def _bytes_of(owner: Any) -> Any:
    return _in_memory_order(owner).view("u1")


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _find_owner(array: Any) -> tuple[Any, Any]:
    """Returns the last array in the chain of bases, and the object that lent it memory, if any."""
    owner, base = array, array.base
    while True:
        if isinstance(base, imports.load("numpy").ndarray):
            owner, base = base, base.base
        elif isinstance(base, memoryview):
            base = base.obj
        elif type(base).__name__ == "DummyArray":  # as_strided puts this between two arrays.
            base = base.base
        else:
            return owner, base


def new_owner(kind: Any, shape: Any, dtype: Any, strides: Any) -> Any:
    return imports.load("numpy").ndarray.__new__(kind, shape, dtype, strides=strides)


def new_view(kind: Any, owner: Any, offset: int, shape: Any, dtype: Any, strides: Any) -> Any:
    numpy = imports.load("numpy")
    if dtype.hasobject:
        start = _in_memory_order(owner)[offset // dtype.itemsize :]
        view = imports.load("numpy.lib.stride_tricks").as_strided(start, shape, strides)
    else:
        memory = owner if isinstance(owner, bytearray) else _bytes_of(owner)
        view = numpy.ndarray(shape, dtype, memory, offset, strides)
    return view if kind is numpy.ndarray else view.view(kind)


def fill_bytes(owner: Any, data: bytes | str) -> None:
    memory = memoryview(_bytes_of(owner))
    if isinstance(data, str):
        rebuild.folder.read_into(data, memory)
    else:
        memory[:] = data


def fill_objects(owner: Any, items: list[Any]) -> None:
    flat = _in_memory_order(owner)
    for position, item in enumerate(items):
        flat[position] = item


def fill_plain_objects(owner: Any, columns: list[list[str]]) -> None:
    numpy = imports.load("numpy")
    for column, names in zip(_in_memory_order(owner).reshape(len(columns), -1), columns):
        with rebuild.folder.open_pickle(names) as file:
            column[:], is_nan = _pickle.load(file)
        if is_nan:
            column[numpy.frombuffer(is_nan, bool)] = numpy.array([numpy.nan], object)


def finish_array(array: Any, state: tuple[Any, bool, dict[str, Any]]) -> None:
    _, is_writeable, attributes = state
    if attributes:
        vars(array).update(attributes)
    if not is_writeable:
        array.flags.writeable = False


def _is_plain_item(kind: type) -> bool:
    is_from_pandas = kind.__module__.partition(".")[0] == "pandas"
    return full_name(kind) in PLAIN_ITEMS or is_from_pandas and kind.__name__ in PLAIN_PANDAS_ITEMS


def _store_column(pickler: Pickler, items: list[Any]) -> list[str]:
    """Pickles the items apart, so that their bytes do not depend on what was pickled before."""
    # Code often finds missing values with `is numpy.nan`, and pickle would make new floats.
    is_nan = bytes(map(operator.is_, items, itertools.repeat(imports.load("numpy").nan)))
    writer = files.PickleWriter(pickler.writer.folder, pickler.writer.allowance)
    _pickle.dump((items, is_nan if 1 in is_nan else b""), writer, files.PROTOCOL)
    pickler.writer.allowance = writer.allowance
    return writer.finish()


def _store(pickler: Pickler, source: Any) -> list[list[str]] | None:
    """Stores an array's items in files, and returns None if they belong in the pickle instead."""
    if source.nbytes < OWN_FILE_BYTES:
        return None
    if not source.dtype.hasobject:
        memory = memoryview(_bytes_of(source))
        pickler.writer.admit(memory)
        return [[pickler.writer.folder.put(memory)]]
    flat = _in_memory_order(source)
    if not all(map(_is_plain_item, set(map(type, flat)))):
        return None
    # pandas joins columns into one array as it sees fit, which should not change their files.
    length = source.shape[source.strides.index(source.itemsize)]
    is_long = length * source.itemsize >= OWN_FILE_BYTES
    columns = flat.reshape(-1, length) if is_long else [flat]
    return [_store_column(pickler, column.tolist()) for column in columns]


def _contents(pickler: Pickler, owner: Any, source: Any) -> Call:
    """Returns the call that fills `owner` with the items of `source`."""
    stored = pickler.shared.stored_arrays
    if id(owner) not in stored:
        stored[id(owner)] = owner, _store(pickler, source)
    columns = stored[id(owner)][1]
    if columns is None and owner.dtype.hasobject:
        return Call(fill_objects, owner, _in_memory_order(source).tolist())
    if columns is None:
        return Call(fill_bytes, owner, _bytes_of(source).tobytes())
    pickler.files.update(*columns)
    if owner.dtype.hasobject:
        return Call(fill_plain_objects, owner, list(map(list, columns)))
    return Call(fill_bytes, owner, columns[0][0])


def _reduce_mapped_file(array: Any) -> Reduced:
    if not getattr(array, "filename", None) or array.mode == "c":
        raise Lost("an array in mapped memory that no file holds")
    mode = "r" if array.mode == "r" else "r+"
    order = "C" if array.flags.c_contiguous else "F"
    return type(array), (array.filename, array.dtype, mode, array.offset, array.shape, order)


def reduce_array(pickler: Pickler, array: Any) -> Any:
    kind, dtype = type(array), array.dtype
    if not array.nbytes:
        return NotImplemented
    owner, lender = _find_owner(array)
    if (dtype.hasobject or owner.dtype.hasobject) and not dtype.kind == owner.dtype.kind == "O":
        # NumPy offers no way to rebuild a view of these, so only one array can have the memory.
        if pickler.shared.sole_views.setdefault(id(owner), array) is not array:
            raise Lost("a second view of an array of records with objects, or of StringDType")
        return NotImplemented

    made: Reduced
    contents = None
    layout = array.shape, dtype, array.strides
    if owner is not array and _in_memory_order(owner) is not None:
        made = new_view, (kind, owner, _address(array) - _address(owner), *layout)
    elif type(lender) is bytearray:
        start = _address(imports.load("numpy").frombuffer(lender, "u1"))
        made = new_view, (kind, lender, _address(array) - start, *layout)
    elif full_name(type(lender)) == "mmap.mmap":
        made = _reduce_mapped_file(array)
    else:
        source = array if _in_memory_order(array) is not None else _plain(array).copy()
        made = new_owner, (kind, array.shape, dtype, source.strides)
        contents = _contents(pickler, array, source)
    attributes = {key: it for key, it in getattr(array, "__dict__", {}).items() if key != "_mmap"}
    is_writeable = array.flags.num & 0x400 != 0  # Reading flags.writeable can give a warning.
    return with_state(made, finish_array, (contents, is_writeable, attributes))


def join_references(holder: Any, references: Any) -> None:
    if isinstance(holder, imports.load("pandas").Index):
        holder._references = references
        references.add_index_reference(holder)
    else:
        holder.refs = references
        references.add_reference(holder)


def _reduce_table(table: Any) -> Any:
    """Adds the attributes that a cell gave to a table, which pandas would leave out."""
    reduced = table.__reduce_ex__(files.PROTOCOL)
    for name, value in vars(table).items():
        if not name.startswith("_") and not hasattr(type(table), name):
            reduced[2].setdefault(name, value)
    return reduced


def reduce_pandas_part(value: Any) -> Any:
    """Keeps pandas' record of which blocks share memory, from which it knows to copy on write."""
    name = type(value).__name__
    if name == "BlockValuesRefs":
        return type(value), ()
    if name == "SingleBlockManager":
        return type(value), (value.blocks[0], value.axes[0])
    if isinstance(value, (sys.modules["pandas"].DataFrame, sys.modules["pandas"].Series)):
        return _reduce_table(value)
    is_index = isinstance(value, sys.modules["pandas"].Index)
    references = getattr(value, "_references" if is_index else "refs", None)
    reduced = value.__reduce__()
    if references is None or len(reduced) > 2:
        return reduced
    return with_state(reduced, join_references, references)
