"""Calling a function of the program's on parts of an array."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._array import RemoteArray, implements
from ._rearranging import on_server


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    lines = np.moveaxis(arr, axis := normalize_axis_index(axis, arr.ndim), -1)
    if 0 in (others := lines.shape[:-1]):
        raise ValueError(f"shape {arr.shape} has no lines along axis {axis} to apply a function to")
    results = [on_server(func1d(lines[i], *args, **kwargs), arr) for i in np.ndindex(others)]
    first = results[0]
    whole = np.stack([x.astype(first.dtype) for x in results]).reshape(others + first.shape)
    return np.moveaxis(whole, range(len(others), whole.ndim), range(axis, axis + first.ndim))


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    for axis in normalize_axis_tuple(axes, rank := a.ndim, allow_duplicate=True):
        a = func(a, axis)
        a = a if a.ndim == rank else np.expand_dims(a, axis)
        if a.ndim != rank:
            raise ValueError(f"the function must keep {rank} dimensions, or all but one of them")
    return a


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each index with its element, in row-major order. Those of a remote array are remote."""
    if not isinstance(arr, RemoteArray):
        return np.ndenumerate(arr)
    return ((index, arr[index]) for index in np.ndindex(arr.shape))


class vectorize(np.vectorize):
    """As NumPy's. The function is Python, so it runs in the client: remote arguments are downloaded,
    and the results then go to their server."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        remote = [x for x in (*args, *kwargs.values()) if isinstance(x, RemoteArray)]
        named = {name: _local(x) for name, x in kwargs.items()}
        results = super().__call__(*map(_local, args), **named)
        if not remote:
            return results
        if isinstance(results, tuple):
            return tuple(on_server(each, *remote) for each in results)
        return on_server(results, *remote)


def _local(argument: Any) -> Any:
    return argument.numpy() if isinstance(argument, RemoteArray) else argument
