"""The remote array, its operators and NumPy's protocols."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from types import GenericAlias, ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _drafting as drafting
from . import _indexing as indexing
from . import _masking as masking
from . import _operators as operators
from . import _printing as printing
from ._device import Device
from ._downloads import Downloads, refuse_stream
from ._dtypes import Shape, ShapeLike
from ._errors import lacking
from ._flags import Flags
from ._methods import Methods
from ._operands import as_node, holds_remote, is_unplaced, meet, value_of
from ._operators import check_fit, store_in
from ._record import arrays, pickles, reads, temporaries
from ._record.arrays import Remote
from ._record.nodes import Node
from ._record.views import View
from ._rpc.session import Session
from ._rpc.settings import positive
from ._slicing import plain_slice, view_of_slice

F = TypeVar("F", bound=Callable[..., Any])

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

# What stands in for NumPy's functions, for its ufuncs that are not one op, and for the methods of
# ufuncs, by name.
FUNCTIONS: dict[object, Callable[..., Any]] = {}


def implements(*functions: object) -> Callable[[F], F]:
    """Makes a function what NumPy's `functions` do with a remote array, and so gives it their names
    in `tensorwire.numpy`."""

    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def call_for(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls what stands in for one of NumPy's functions, and names an argument that it lacks."""
    arguments = (*args, *kwargs.values()) if kwargs else args
    for each in arguments:
        if type(each) is RemoteArray:
            may_be_unplaced = is_unplaced(each)
        else:
            may_be_unplaced = holds_remote(each)
        if may_be_unplaced:
            meet(_flattened(arguments))
            break
    try:
        return FUNCTIONS[function](*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[function]).bind(*args, **kwargs)
        except TypeError as mismatch:
            raise lacking(f"this form of numpy.{function.__name__} ({mismatch})") from None
        raise


def _flattened(arguments: Iterable[Any]) -> Iterator[Any]:
    """With the items of each list that has a remote array in place of that list."""
    for each in arguments:
        if isinstance(each, (list, tuple)) and holds_remote(each):
            yield from _flattened(each)
        else:
            yield each


# These two are for modules above this one, with their types.
array_for: Callable[[View], RemoteArray] = arrays.array_for
wrap: Callable[..., RemoteArray] = arrays.wrap


@functools.lru_cache(maxsize=256)
def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether it is another library's array, which gives NumPy's functions a meaning of its own."""
    own = getattr(np.ndarray, protocol)
    return getattr(kind, protocol, own) is not own


class RemoteArray(Downloads, Methods):
    """An array on a server, with NumPy's views, copies and writes. `Client.put` makes one, as
    do the functions of `tensorwire.numpy`.

    Operations are recorded, and fused when their value is needed. Only reading a value waits.

        u = client.put(grid)
        for _ in range(1000):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
        total = float(np.sum(np.log(u)))
    """

    __slots__ = ()

    def __init__(self, shape: ShapeLike, dtype: DTypeLike = float, *, order: str = "C") -> None:
        """As `tensorwire.numpy.empty`."""
        self._whole = self._draft = None
        self._made_view = FUNCTIONS[np.empty](shape, dtype, order)._view

    __class_getitem__: Any = classmethod(GenericAlias)  # For annotations of `np.ndarray`.

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        reshaped = self.reshape(shape)._view
        if reshaped.storage is not self._view.storage:
            raise AttributeError(f"shape {reshaped.shape} would take a copy; use reshape")
        self._view = reshaped

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        itemsize = self._view.storage.node.dtype.itemsize
        return tuple(itemsize * step for step in self._view.layout.strides)

    @property
    def flags(self) -> Flags:
        return Flags(self._view)

    @property
    def device(self) -> Device:
        node = self._view.storage.node
        assert node.session
        return Device(node.session, node.instance)

    def to_device(self, device: object, /, *, stream: None = None) -> RemoteArray:
        """The array on another client's server, or itself if it can be used there."""
        refuse_stream(stream)
        return FUNCTIONS["to_device"](self, device)  # type: ignore[no-any-return]

    def persist(self, *, timeout: float | None = None) -> RemoteArray:
        """Computes the array and keeps it on the server, for all that use it. Returns itself."""
        reads.persist([self._view], self._scope(timeout))
        return self

    def handle(self, *, timeout: float | None = None) -> str:
        """Names the present value for `Client.attach` and other clients, persisting it first."""
        return reads.share(self._view, self._scope(timeout)).handle

    def detach(self, ttl: float, *, timeout: float | None = None) -> str:
        """Lets the present value outlive this object and this process, until it has been unused for
        `ttl` seconds. Returns its handle."""
        ttl, scope = positive("ttl", ttl), self._scope(timeout)
        tensor = reads.share(self._view, scope)
        tensor.detach(ttl, scope)
        return tensor.handle

    def __reduce__(self) -> tuple[Any, ...]:
        view = self._view
        is_column_major = view.is_contiguous("F") and not view.is_contiguous("C")
        rows = pickles.flatten((self.T if is_column_major else self)._view)
        return _unpickle, (rows, view.session, is_column_major, view.is_scalar)

    def __copy__(self) -> RemoteArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> RemoteArray:
        return self.copy("K")

    def __repr__(self) -> str:
        return printing.as_repr(self._view)

    def __str__(self) -> str:
        return printing.as_str(self._view)

    # NumPy's protocols.

    __array_priority__ = 0.0  # That of an ndarray. Dask expects its chunks to have one.

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"api_version must be one of {API_VERSIONS}, not {api_version!r}")
        return sys.modules[f"{__package__}.numpy"]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and not options and ufunc not in FUNCTIONS
        if is_plain and len(inputs) == 1:
            return operators.of_one(ufunc, self)
        if (
            is_plain
            and len(inputs) == 2
            and (result := operators.of_two_if_plain(ufunc, *inputs)) is not None
        ):
            return result
        for kind in map(type, (*inputs, *options.get("out", ()), options.get("where"))):
            if kind is not RemoteArray and _is_foreign(kind, "__array_ufunc__"):
                return NotImplemented
        if is_plain:
            return operators.compute(ufunc, *inputs)
        name = ufunc.__name__ + f".{method}" * (method != "__call__")
        has_core_axes = ufunc.signature is not None  # As matmul, whose options are its own.
        if (function := FUNCTIONS.get(ufunc if has_core_axes else method)) is None:
            raise lacking(name)
        if unknown := options.keys() - _parameters_of(function):
            raise lacking(f"{name} with {', '.join(sorted(unknown))}")
        meet(_flattened((*inputs, *options.values())))
        return (
            function(*inputs, **options) if has_core_axes else function(ufunc, *inputs, **options)
        )

    def __array_function__(
        self, function: Callable[..., Any], types: Iterable[type], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        for each in types:
            if each is not RemoteArray and _is_foreign(each, "__array_function__"):
                return NotImplemented
        if function not in FUNCTIONS:
            raise lacking(f"{function.__module__}.{function.__name__}")
        return call_for(function, args, kwargs)

    __add__, __radd__, __iadd__ = operators.binary(np.add)
    __sub__, __rsub__, __isub__ = operators.binary(np.subtract)
    __mul__, __rmul__, __imul__ = operators.binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators.binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators.binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = operators.binary(np.remainder)
    __pow__, __rpow__, __ipow__ = operators.binary(np.power)
    __lshift__, __rlshift__, __ilshift__ = operators.binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = operators.binary(np.right_shift)
    __and__, __rand__, __iand__ = operators.binary(np.bitwise_and)
    __or__, __ror__, __ior__ = operators.binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = operators.binary(np.bitwise_xor)
    __lt__, __le__ = operators.binary(np.less)[0], operators.binary(np.less_equal)[0]
    __gt__, __ge__ = operators.binary(np.greater)[0], operators.binary(np.greater_equal)[0]
    __eq__ = operators.equality(np.equal)  # type: ignore[assignment]
    __ne__ = operators.equality(np.not_equal)  # type: ignore[assignment]
    __hash__ = Downloads.__hash__
    __neg__, __pos__ = operators.unary(np.negative), operators.unary(np.positive)
    __abs__, __invert__ = operators.unary(np.absolute), operators.unary(np.invert)

    def __matmul__(self, other: Any) -> RemoteArray:
        if type(other) is RemoteArray:
            return FUNCTIONS[np.matmul](self, other)  # type: ignore[no-any-return]
        return operators.operate(np.matmul, self, other)  # type: ignore[no-any-return]

    def __rmatmul__(self, other: Any) -> RemoteArray:
        return operators.operate(np.matmul, self, other, reflected=True)  # type: ignore[no-any-return]

    def __imatmul__(self, other: Any) -> RemoteArray:  # noqa: PYI034 - Self needs Python 3.11.
        if (product := np.matmul(self, other)).shape != self.shape:
            raise ValueError(f"a product of shape {product.shape} does not fit in {self.shape}")
        deliver(product, self)
        return self

    def __divmod__(self, other: Any) -> tuple[RemoteArray, RemoteArray]:
        return operators.operate(np.divmod, self, other)  # type: ignore[no-any-return]

    def __rdivmod__(self, other: Any) -> tuple[RemoteArray, RemoteArray]:
        return operators.operate(np.divmod, self, other, reflected=True)  # type: ignore[no-any-return]

    # Indexing.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[RemoteArray]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __getitem__(self, key: Any) -> RemoteArray:
        view = self._made_view or self._view
        if not (part := plain_slice(view, key)):
            if type(key) is RemoteArray and (masked := masking.select(view, key)):
                return arrays.deferred(masked)  # type: ignore[no-any-return]
            return array_for(indexing.get(view, key))
        if (array := drafting.sliced(view, part)) is not None:
            return array  # type: ignore[no-any-return]
        view = view_of_slice(view, part)
        return array_for(view) if part[1] else wrap(view.node)

    def __setitem__(self, key: Any, value: Any) -> None:
        references, view = sys.getrefcount(value), self._made_view or self._view
        if (part := plain_slice(view, key)) and drafting.assign(view, part, value, references):
            return
        if (masked := masking.of(value)) and masking.assign(view, key, masked):
            return
        if type(value) is RemoteArray:
            source = temporaries.mark(references, value)
            indexing.assign(view, key, value, part)
            source.is_temporary = False
        else:
            indexing.assign(view, key, value, part)


Remote._public = RemoteArray


def _parameters_of(function: Callable[..., Any]) -> Iterable[str]:
    return function.__kwdefaults__ or ()


def deliver(result: Any, out: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """Handles NumPy's `out` argument, for a result that is a node, a remote or a local array."""
    if out is None:
        return result
    if isinstance(out, RemoteArray):
        value = result if isinstance(result, Node) else value_of(result)
        store_in(out, as_node(value, result.dtype, [out._view.storage.node]), where, casting)
    else:
        check_fit(result, out, casting)
        local = np.asarray(wrap(result) if isinstance(result, Node) else result)
        np.copyto(out, local, casting, np.asarray(where))
    return out


def deliver_exactly(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """For an `out` to which the result may not be broadcast."""
    if out is not None and out.shape != result.shape:
        raise ValueError(f"the result has shape {result.shape}, and out has {out.shape}")
    return deliver(result, out, casting=casting)


@functools.cache
def named_tuple_of(function: Callable[..., Any]) -> type[Any]:
    """The type that one of NumPy's functions of a matrix returns, which has no public name."""
    return type(function(np.ones((1, 1))))


def _unpickle(
    rows: pickles.Rows, session: Session, is_column_major: bool, is_scalar: bool
) -> RemoteArray:
    array = wrap(pickles.unflatten(rows, session), None, is_scalar)
    array = array.T if is_column_major else array
    for callback in pickles.on_load:
        callback(array)
    return array
