"""Elementwise steps with NumPy's dtypes.

NumPy itself picks each ufunc's loop. Every operand is then cast to that loop's dtype, which leaves
the server's own promotion nothing to decide.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _graph as graph
from ._dtypes import BOOL, FLOAT64, Array, DType, Shape, checked, kind
from ._errors import lacking
from ._graph import Node

# Python's numbers are weak, as in NumPy: they take the dtype of what they meet.
Value: TypeAlias = Node | Array | bool | int | float | complex


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The server's ops and their aliases, by where Python programs find them.
NUMPY_OPS = _names(
    """abs acos acosh add arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2
    atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    cbrt ceil clip conj conjugate copysign cos cosh divide equal exp exp2 expm1 fix floor
    floor_divide greater greater_equal hypot i0 imag invert isfinite isinf isnan left_shift less
    less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor maximum minimum mod multiply negative nextafter not_equal positive pow power real
    reciprocal remainder right_shift rint round sign signbit sin sinc sinh sqrt square subtract tan
    tanh true_divide trunc where"""
)
OTHER_OPS = {"fma": 3, "xlogy": 2, "xlog1py": 2} | dict.fromkeys(
    _names(
        """digamma erf erfc erfcx erfinv expit gammaln i0e i1 i1e j0 j1 lgamma log_ndtr logit ndtr
        ndtri psi rsqrt sigmoid special_i0e y0 y1"""
    ),
    1,
)
_TAKE_COMPLEX = _names(
    """absolute add conjugate divide equal exp float_power isfinite isinf isnan log logical_and
    logical_not logical_or logical_xor multiply negative not_equal positive power reciprocal sqrt
    square subtract"""
)
_COMPARISONS = _names("equal greater greater_equal less less_equal not_equal")
_FORMULAS = {
    "absolute": "abs({0})",
    "fabs": "abs({0})",
    "float_power": "pow({0},{1})",
    "fmax": "where(isnan({0})|({1}>{0}),{1},{0})",
    "fmin": "where(isnan({0})|({1}<{0}),{1},{0})",
    "log_expit": "-logaddexp(0,-{0})",
    **dict.fromkeys(["deg2rad", "radians"], f"{{0}}*{math.pi / 180!r}"),
    **dict.fromkeys(["rad2deg", "degrees"], f"{{0}}*{180 / math.pi!r}"),
}
# NumPy and the Array API differ at the infinities.
_FLOAT_FLOOR_DIVIDE = "where(isinf({0})&({1}!=0),nan,where(isinf({1})&({0}*{1}<0),-1,{0}//{1}))"


class _Loop(NamedTuple):
    template: str
    inputs: tuple[DType, ...]
    output: DType
    weight: int


def _call(name: str, arity: int) -> str:
    return f"{name}({','.join(f'{{{i}}}' for i in range(arity))})"


def _type_of(value: Value) -> DType | type:
    if isinstance(value, (Node, np.ndarray)):
        return value.dtype
    return BOOL if isinstance(value, bool) else type(value)


def result_type(values: Sequence[Value]) -> DType:
    return checked(np.result_type(*(x.dtype if isinstance(x, Node) else x for x in values)))


def broadcast(nodes: Sequence[Node]) -> Shape:
    shape: Shape = ()
    for node in nodes:
        if node.shape and node.shape != shape:
            shape = np.broadcast_shapes(shape, node.shape) if shape else node.shape
    return shape


def as_node(value: Value, dtype: DType, among: Sequence[Value]) -> Node:
    if isinstance(value, np.ndarray):
        if not value.ndim:
            return graph.number(value.astype(dtype).item(), dtype)
        value = graph.capture(value, [x for x in among if isinstance(x, Node)])
    return graph.cast(value, dtype) if isinstance(value, Node) else graph.number(value, dtype)


@functools.lru_cache(maxsize=4096)
def _resolve(ufunc: Any, dtype: DType | None, *types: DType | type) -> _Loop:
    name: str = ufunc.__name__
    if not any(
        getattr(sys.modules.get(m), name, None) is ufunc for m in ("numpy", "scipy.special")
    ):
        raise lacking(f"{name}, which is neither NumPy's ufunc nor SciPy's")
    if name not in NUMPY_OPS and name not in OTHER_OPS and name not in _FORMULAS:
        raise lacking(name)
    if name in _COMPARISONS and any(each is int for each in types):
        # NumPy's own answer here is a loop for integers of any size.
        (other,) = (each for each in types if isinstance(each, np.dtype))
        types = (other, other) if other.kind in "iu" else types
    forced = {} if dtype is None else {"signature": (None,) * len(types) + (dtype,)}
    *inputs, output = map(checked, ufunc.resolve_dtypes((*types, None), **forced))
    if kind(inputs[0]) == "c" and name not in _TAKE_COMPLEX:
        raise lacking(f"{name} of complex numbers")

    template = _FORMULAS.get(name) or _call(name, len(inputs))
    if name == "floor_divide" and kind(output) == "f":
        template = _FLOAT_FLOOR_DIVIDE
    return _Loop(template, tuple(inputs), output, 1 + template.count("{") // 3 * 6)


def apply(ufunc: np.ufunc, values: Sequence[Value], dtype: DTypeLike | None = None) -> Node:
    forced = None if dtype is None else checked(dtype)
    template, inputs, output, weight = _resolve(ufunc, forced, *map(_type_of, values))
    if ufunc is np.power and not isinstance(exponent := values[1], Node):
        if output.kind == "i" and np.any(np.less(exponent, 0)):
            raise ValueError("integers have no negative powers; write the exponent as a float")
        # With these as literals, the server has a faster op.
        if type(exponent) in (int, float) and exponent in (2, 0.5, -1) and output.kind != "u":
            base = as_node(values[0], output, values)
            return graph.step(f"{{0}}**{exponent:g}", [base], output, base.shape, 2)
    try:
        nodes = [as_node(x, each, values) for x, each in zip(values, inputs, strict=True)]
    except OverflowError:
        if ufunc.__name__ not in _COMPARISONS or inputs[0].kind not in "iu":
            raise
        beyond = [(math.inf if x > 0 else -math.inf) if isinstance(x, int) else x for x in values]
        return apply(ufunc, beyond)
    return graph.step(template, nodes, output, broadcast(nodes), weight)


def apply_op(name: str, values: Sequence[Value]) -> Node:
    """An op that is no ufunc. Floats keep their dtype, and integers give float64."""
    dtype = result_type(values)
    if kind(dtype) == "c":
        raise lacking(f"{name} of complex numbers")
    if kind(dtype) != "f" and not (name == "fma" and dtype != BOOL):
        dtype = FLOAT64
    nodes = [as_node(value, dtype, values) for value in values]
    return graph.step(_call(name, len(nodes)), nodes, dtype, broadcast(nodes))


def where(condition: Value, x: Value, y: Value) -> Node:
    values, dtype = (condition, x, y), result_type([x, y])
    nodes = [as_node(condition, BOOL, values)]
    nodes += [graph.typed(as_node(value, dtype, values)) for value in (x, y)]
    return graph.step(_call("where", 3), nodes, dtype, broadcast(nodes))


def part(name: str, node: Node) -> Node:
    """The real or the imaginary part."""
    dtype = node.dtype
    if kind(dtype) == "c":
        dtype = np.dtype(f"f{dtype.itemsize // 2}")
    return graph.step(_call(name, 1), [node], dtype, node.shape)
