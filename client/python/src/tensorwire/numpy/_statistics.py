"""NumPy's reductions, for remote arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import _drafting as drafting
from .. import _masking as masking
from .. import _reductions as reductions
from .._array import RemoteArray, deliver_exactly, implements, wrap
from .._dtypes import BOOL, FLOAT64, kind
from .._errors import lacking
from .._operands import array_of, is_traced, layout_of, node_of, view_of
from .._record import orders
from .._reductions import NEUTRAL, Axis, axes_of
from ._rearranging import on_server
from ._squares import root, squared_size

_COMBINE = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
_AVERAGES = ("mean", "var", "std")


def reduce(
    name: str,
    a: Any,
    axis: Axis,
    keepdims: bool,
    where: Any = True,
    dtype: Any = None,
    ddof: float = 0,
    out: Any = None,
) -> Any:
    if out is not None or where is not True:
        a = on_server(a, out, where)
    if out is not None:
        dtype = _accumulator(name, a, dtype, out)
        return deliver_exactly(reduce(name, a, axis, keepdims, where, dtype, ddof), out, "unsafe")
    if where is True and type(a) is RemoteArray and name not in ("var", "std"):
        result = _reduce_without_nodes(name, a, axis, keepdims, dtype)
        if result is not None:
            return result
    node = reductions.reduce(name, node_of(a), axis, keepdims, dtype, ddof)
    if where is not True:
        return _masked(name, a, axis, keepdims, where, dtype, ddof).astype(node.dtype)
    if len(node.shape) < 2 or name.startswith("arg"):
        return wrap(node)
    return wrap(node, orders.of_reduction(layout_of(a), axes_of(axis, a.ndim), keepdims))


def _reduce_without_nodes(name: str, a: RemoteArray, axis: Axis, keepdims: bool, dtype: Any) -> Any:
    """Of a draft, or of a selection that is not counted yet. None for other arrays."""
    if (node := a._whole) and node.op:
        return None
    if axis is None and not keepdims and dtype is None and (masked := masking.of(a)):
        return wrap(total) if (total := masking.reduce(name, masked)) else None
    return drafting.of_op(*reductions.describe(name, a.dtype, a.shape, axis, keepdims, dtype), a)


def _mask(a: Any, where: Any) -> Any:
    if (where := array_of(where)).dtype != BOOL:
        raise TypeError(f"where must be of bools, not {where.dtype}")
    return np.full_like(a, where, BOOL)


def _masked(
    name: str, a: Any, axis: Axis, keepdims: bool, where: Any, dtype: Any, ddof: float
) -> Any:
    mask = _mask(a, where)
    if name in NEUTRAL:
        chosen = np.where(mask, a, a.dtype.type(NEUTRAL[name]))
        return reduce(name, chosen, axis, keepdims, True, dtype)
    if name not in _AVERAGES:
        raise lacking(f"numpy.{name} with where", "use np.where")

    terms = a.astype(np.promote_types(a.dtype, FLOAT64))
    if name != "mean":
        terms = squared_size(terms - reduce("mean", terms, axis, True, mask))
    count = np.maximum(mask.sum(axis, keepdims=keepdims) - ddof, 0)
    mean = reduce("sum", terms, axis, keepdims, mask) / count
    return root(mean) if name == "std" else mean


def _accumulator(name: str, a: Any, dtype: Any, out: Any) -> Any:
    """A wide `out` widens the computation too, as in NumPy."""
    if dtype is not None or name not in (
        "sum",
        "prod",
        "cumsum",
        "cumprod",
        "logsumexp",
        *_AVERAGES,
    ):
        return dtype
    wider = np.promote_types(a.dtype, out.dtype)
    if name in ("var", "std") and kind(wider) == "c":
        return None
    return wider if kind(wider) in "fc" else None


def reduce_from(
    initial: Any, name: str, a: Any, axis: Axis, keepdims: bool, where: Any, dtype: Any, out: Any
) -> Any:
    """A sum, a product or an extreme that starts from `initial`, unless that is None."""
    if initial is None:
        if where is not True and name in ("min", "max"):
            raise ValueError(f"{name} with where needs initial, for where it chooses nothing")
        return reduce(name, a, axis, keepdims, where, dtype, out=out)
    a = on_server(a, out, where)
    if name in ("sum", "prod"):
        dtype = dtype if out is None else _accumulator(name, a, dtype, out)
        partial = reduce(name, a, axis, keepdims, where, dtype)
        result = _COMBINE[name](_as_start(initial, partial.dtype), partial)
        return deliver_exactly(result, out, "unsafe")
    start = _as_start(initial, a.dtype)
    if any(a.shape[d] == 0 for d in axes_of(axis, a.ndim)):
        result = np.full_like(reduce("any", a, axis, keepdims), start, a.dtype)[()]
    else:
        chosen = a if where is True else np.where(_mask(a, where), a, start)
        result = _COMBINE[name](start, reduce(name, chosen, axis, keepdims))
    return deliver_exactly(result, out, "unsafe")


def _as_start(initial: Any, dtype: Any) -> Any:
    if np.ndim(initial):
        raise ValueError(f"initial must be one number, not of shape {np.shape(initial)}")
    return initial.astype(dtype) if isinstance(initial, RemoteArray) else np.array(initial, dtype)


def _add_plain(name: str) -> None:
    @implements(getattr(np, name))
    def reduction(
        a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Any:
        return reduce(name, a, axis, keepdims, where, out=out)


def _add_extreme(name: str) -> None:
    @implements(getattr(np, name), getattr(np, f"a{name}"))
    def reduction(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce_from(initial, name, a, axis, keepdims, where, None, out)


def _add_total(name: str) -> None:
    @implements(getattr(np, name))
    def reduction(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce_from(initial, name, a, axis, keepdims, where, dtype, out)


@implements(np.mean)
def _mean(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return reduce("mean", a, axis, keepdims, where, dtype, out=out)


def _add_spread(name: str) -> None:
    @implements(getattr(np, name))
    def reduction(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any:
        if correction is not None and ddof:
            raise ValueError(f"{name} takes ddof or correction, not both")
        ddof = ddof if correction is None else correction
        if mean is None:
            return reduce(name, a, axis, keepdims, where, dtype, ddof, out)
        a = on_server(a, out, where, mean)
        squares = squared_size(a - mean)
        count = np.maximum(_mask(squares, where).sum(axis, keepdims=keepdims) - ddof, 0)
        typed = dtype or (squares.dtype if kind(squares.dtype) == "f" else FLOAT64)
        spread = (reduce("sum", squares, axis, keepdims, where, typed) / count).astype(typed)
        return deliver_exactly(root(spread) if name == "std" else spread, out, "unsafe")


for _name in ("argmin", "argmax", "any", "all"):
    _add_plain(_name)
for _name in ("min", "max"):
    _add_extreme(_name)
for _name in ("sum", "prod"):
    _add_total(_name)
for _name in ("var", "std"):
    _add_spread(_name)


def logsumexp(a: RemoteArray, axis: Axis = None, *, keepdims: bool = False) -> RemoteArray:
    """log(sum(exp(a))), without overflow."""
    return reduce("logsumexp", a, axis, keepdims)  # type: ignore[no-any-return]


def scan(name: str, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    if out is not None:
        a = on_server(a, out)
        return deliver_exactly(
            scan(name, a, axis, _accumulator(name, a, dtype, out)), out, "unsafe"
        )
    view = view_of(a if a.ndim else a[None])
    node = reductions.scan(name, view.node, axis, dtype)
    return wrap(node, None if axis is None else orders.of_scan(view.layout, axis))


implements(np.cumsum)(functools.partial(scan, "cumsum"))
implements(np.cumprod)(functools.partial(scan, "cumprod"))


def _cumulative(name: str, identity: int) -> Callable[..., Any]:
    def cumulative(
        x: Any,
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        x = np.atleast_1d(on_server(x, out))
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of shape {x.shape} needs an axis to accumulate along")
        if include_initial:
            shape = list(x.shape)
            shape[normalize_axis_index(axis or 0, x.ndim)] = 1
            x = np.concatenate([np.full_like(x, identity, shape=shape), x], axis or 0)
        return scan(name, x, axis or 0, dtype, out)

    return cumulative


# These came with NumPy 2.1.
cumulative_sum = implements(getattr(np, "cumulative_sum", None))(_cumulative("cumsum", 0))
cumulative_prod = implements(getattr(np, "cumulative_prod", None))(_cumulative("cumprod", 1))


@implements(np.average)
def _average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = a.size / mean.size if returned else None
    else:
        mean, total = _weighted_mean(a, axis, weights, keepdims)
    return (mean, np.full_like(mean, total)[()]) if returned else mean


def _weighted_mean(a: Any, axis: Axis, weights: Any, keepdims: bool) -> tuple[Any, Any]:
    a, weights = array_of(a), array_of(weights)
    if weights.shape != a.shape:
        if axis is None:
            raise TypeError(f"weights of shape {weights.shape} need an axis of shape {a.shape}")
        axes = normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[d] for d in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit {axes} of {a.shape}")
        aligned = [n if d in axes else 1 for d, n in enumerate(a.shape)]
        weights = weights.transpose(np.argsort(axes).tolist()).reshape(aligned)
    dtype = np.result_type(a.dtype, weights.dtype, *[FLOAT64] * (a.dtype.kind in "biu"))
    total = weights.sum(axis, dtype, keepdims=keepdims)
    # This waits if the weights are remote. A trace cannot wait, and gets no finite result instead.
    if not is_traced(total) and (total == 0).any():
        raise ZeroDivisionError("the weights add up to 0, so they cannot be normalised")
    return (a.astype(dtype) * weights.astype(dtype)).sum(axis, keepdims=keepdims) / total, total


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return a.astype(BOOL).sum(axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
    span = np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    return deliver_exactly(span, out)
