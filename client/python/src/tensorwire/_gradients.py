"""`grad` and `value_and_grad`. The function is recorded, and the server differentiates it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _trees as trees
from ._array import RemoteArray, wrap
from ._dtypes import kind
from ._record import nodes, placement, reads, routines, traces
from ._record.nodes import Node, Op
from ._record.views import part_of
from .numpy import asarray

_OWN_COPY = Op("positive")  # Unlike a COPY, it has a name of its own in the program.
_STOP_GRADIENT = Op("stop_gradient")
_FLOAT0 = np.dtype([("float0", np.void, 0)])  # JAX's dtype for the gradient of an integer.


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The function that gives the gradient of `fun`, or with `has_aux` the gradient and the rest
    of what `fun` returns. `value_and_grad` has the details."""
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @functools.wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """The function that gives what `fun` does, and its gradient, from one request.

        fit = scipy.optimize.minimize(tensorwire.value_and_grad(loss), start, jac=True)

    `fun` gives a real scalar, or with `has_aux` a pair that starts with one. With `holomorphic` the
    scalar is complex. `argnums` is the place of the argument to differentiate by, or several. Such an
    argument is an array, or nested tuples, lists and dictionaries of them, and its gradient has its
    form. The gradient of a local array is local, and then so is the value. With `allow_int` it may
    hold integers and bools too. They are constants, and their gradients have JAX's `float0` dtype.
    """
    if not callable(fun):
        raise TypeError(f"expected a function, as in grad(f)(x), not {type(fun).__name__}")

    @functools.wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        places = _places(argnums, len(args))
        chosen = tuple(args[place] for place in places)
        given = trees.leaves_of(chosen)
        constants = [x if allow_int and _is_integral(x) else None for x in given]
        leaves = [x for x, c in zip(given, constants, strict=True) if c is None]
        with traces.tracing():
            tracers = [traces.tracer(_OWN_COPY, _variable(leaf)) for leaf in leaves]
            arrays = [
                wrap(x, None, np.isscalar(leaf)) for x, leaf in zip(tracers, leaves, strict=True)
            ]
            traced = dict(
                zip(places, trees.with_leaves(chosen, _merged(constants, arrays)), strict=True)
            )
            returned = fun(*[traced.get(i, each) for i, each in enumerate(args)], **kwargs)
        value, aux = _value_and_aux(returned, has_aux)
        y = value._view.node
        others = [x for x in trees.leaves_of(aux) if isinstance(x, RemoteArray)]
        is_local = [not isinstance(leaf, RemoteArray) for leaf in leaves]
        value, *results = _finish(
            [y, *_gradients(_real(y, holomorphic), tracers), *[x._view.node for x in others]],
            [any(is_local), *is_local, *[False] * len(others)],
        )
        empties = [x if x is None else np.zeros(np.shape(x), _FLOAT0) for x in constants]
        gradients = trees.with_leaves(chosen, _merged(empties, results))
        kept = iter(results[len(leaves) :])
        aux = trees.mapped(lambda x: next(kept) if isinstance(x, RemoteArray) else x, aux)
        return (
            (value, aux) if has_aux else value,
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    return both


def stop_gradient(x: Any) -> Any:
    """The same values, which `grad` treats as constants. `x` may be nested, as its arguments may."""

    def stop(leaf: Any) -> Any:
        if not isinstance(leaf, RemoteArray):
            return leaf
        return wrap(Node(_STOP_GRADIENT, (leaf._view.node,), leaf.dtype, leaf.shape))

    return trees.mapped(stop, x)


def _places(argnums: int | Sequence[int], count: int) -> list[int]:
    given = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-count <= place < count for place in given):
        raise TypeError(f"argnums is {argnums}, but the call has {count} positional arguments")
    places = [place % count for place in given]
    if len(set(places)) < len(places):
        raise ValueError(f"argnums is {argnums}, which names an argument twice")
    return places


def _is_integral(leaf: Any) -> bool:
    return isinstance(leaf, int) or (hasattr(leaf, "dtype") and kind(leaf.dtype) in "biu")


def _merged(some: list[Any], others: list[Any]) -> list[Any]:
    """`some`, with the next of `others` in place of each None."""
    rest = iter(others)
    return [next(rest) if x is None else x for x in some]


def _variable(leaf: Any) -> Node:
    array = asarray(leaf)
    if kind(array.dtype) not in "fc":
        raise TypeError(
            f"grad needs float or complex arguments, not {array.dtype}; write 1.0 for 1, or pass "
            "allow_int=True to keep integers constant"
        )
    return array._view.node


def _value_and_aux(returned: Any, has_aux: bool) -> tuple[RemoteArray, Any]:
    is_pair = isinstance(returned, (tuple, list)) and len(returned) == 2
    if has_aux and not is_pair:
        raise TypeError(
            f"with has_aux the function must return a pair, not {type(returned).__name__}"
        )
    value, aux = returned if has_aux else (returned, None)
    if value is None or isinstance(value, (tuple, list, dict)):
        advice = "; for a pair, pass has_aux=True" * is_pair
        raise TypeError(f"the function must return a scalar, not {type(value).__name__}{advice}")
    if (value := asarray(value)).shape:
        raise TypeError(f"the function must return a scalar, not shape {value.shape}; use np.sum")
    return value, aux


def _real(y: Node, holomorphic: bool) -> Node:
    """The derivative of a holomorphic function is the gradient of its real part."""
    if kind(y.dtype) != ("c" if holomorphic else "f"):
        wanted = "complex" if holomorphic else "float, or with holomorphic=True a complex"
        raise TypeError(f"the function must return a {wanted} scalar, not one of {y.dtype}")
    return part_of(y, "real") if holomorphic else y


def _gradients(y: Node, tracers: list[Node]) -> list[Node]:
    op = Op("grad", is_costly=True, grouped=(1, None) if len(tracers) > 1 else None)
    forms = [(x.dtype, x.shape) for x in tracers]
    return routines.results(op, (y, *tracers), *forms) if tracers else []


def _finish(values: list[Node], is_local: list[bool]) -> list[Any]:
    """Computes them together, so that the function runs once. In another trace they stay lazy."""
    results = traces.released(values)
    if results[0].trace:
        return [wrap(node) for node in results]
    scope = placement.settle(results).scope()
    if all(is_local):
        return [array[()] for array in reads.read_together(results, scope)]
    # Only a call that waits can be ended by an interrupt or a timeout.
    has_loop = any(node.op is nodes.LOOP for node in nodes.walk(results))
    (routines.confirm if has_loop else routines.send)(results)
    arrays = [wrap(node) for node in results]
    wanted = [array._view for array, local in zip(arrays, is_local, strict=True) if local]
    fetched = iter(reads.read(wanted, scope) if wanted else [])
    return [next(fetched)[()] if local else x for x, local in zip(arrays, is_local, strict=True)]
