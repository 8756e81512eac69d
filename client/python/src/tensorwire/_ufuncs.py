"""Elementwise steps with NumPy's dtypes.

NumPy itself picks each ufunc's loop. Every operand is then cast to that loop's dtype, which leaves
the server's own promotion nothing to decide.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._dtypes import BOOL, FLOAT64, DType, Shape, checked, kind
from ._errors import lacking
from ._operands import NUMBERS, Value, as_node, value_of
from ._record import nodes
from ._record.nodes import WHERE, Node, Op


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
_OTHERS_BY_ARITY = {
    1: """digamma entr erf erfc erfcinv erfcx erfinv expit gamma gammaln i0e i1 i1e j0 j1 k0 k0e k1
    k1e lgamma log_ndtr logit ndtr ndtri psi riemann_zeta rsqrt sigmoid special_i0e y0 y1""",
    2: "beta betaln chdtr chdtrc gammainc gammaincc polygamma rel_entr stdtr xlog1py xlogy zeta",
    3: "betainc fma",
}
OTHER_OPS = {name: arity for arity, names in _OTHERS_BY_ARITY.items() for name in names.split()}
_TAKE_COMPLEX = _names(
    """absolute add arccos arccosh arcsin arcsinh arctan arctanh conjugate cos cosh divide equal
    exp expm1 float_power isfinite isinf isnan log log10 log1p log2 logical_and logical_not
    logical_or logical_xor multiply negative not_equal positive power reciprocal rint sign sin
    sinh sqrt square subtract tan tanh"""
)
_COMPARISONS = _names("equal greater greater_equal less less_equal not_equal")
_POWERS = {2: Op("square"), 0.5: Op("sqrt"), -1: Op("reciprocal")}  # Faster than `pow`.
_MODULES = ("numpy", "scipy.special", "scipy.special._ufuncs")


def call(name: str, *operands: Node, dtype: DType | None = None) -> Node:
    """An op whose result has the dtype of its last operand, unless one is given."""
    result = operands[-1].dtype if dtype is None else dtype
    return Node(Op(name), operands, result, broadcast(operands))


def _test(name: str, *operands: Node) -> Node:
    return call(name, *operands, dtype=BOOL)


def _real(value: float) -> Node:
    return nodes.number(value, FLOAT64)


def _skipping_nans(beats: str) -> Callable[[Node, Node], Node]:
    def formula(x: Node, y: Node) -> Node:
        x, y = nodes.typed(x), nodes.typed(y)
        return call("where", _test("logical_or", _test("isnan", x), _test(beats, y, x)), y, x)

    return formula


def _float_floor_divide(x: Node, y: Node) -> Node:
    """NumPy and the Array API differ at the infinities."""
    is_nan = _test("logical_and", _test("isinf", x), _test("not_equal", y, _real(0)))
    is_negative = _test("less", call("multiply", x, y), _real(0))
    is_minus_one = _test("logical_and", _test("isinf", y), is_negative)
    quotient = call("where", is_minus_one, _real(-1), call("floor_divide", x, y))
    return call("where", is_nan, _real(math.nan), quotient)


_RENAMED = {"absolute": "abs", "fabs": "abs", "float_power": "pow"}
_RENAMED |= {"_zeta": "zeta", "_riemann_zeta": "riemann_zeta"}  # Behind `scipy.special.zeta`.
_FORMULAS: dict[str, Callable[..., Node]] = {
    "fmax": _skipping_nans("greater"),
    "fmin": _skipping_nans("less"),
    "log_expit": lambda x: call("negative", call("logaddexp", _real(0), call("negative", x))),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: call("multiply", _real(math.pi / 180), x)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: call("multiply", _real(180 / math.pi), x)),
}
UFUNC_NAMES = NUMPY_OPS | OTHER_OPS.keys() | _RENAMED.keys() | _FORMULAS.keys()


class Loop(NamedTuple):
    op: Op
    formula: Callable[..., Node] | None  # In place of the op, which the server lacks.
    inputs: tuple[DType, ...]
    output: DType


def result_type(values: Sequence[Value]) -> DType:
    return checked(np.result_type(*(x.dtype if isinstance(x, Node) else x for x in values)))


def broadcast(operands: Sequence[Node]) -> Shape:
    shape: Shape = ()
    for node in operands:
        if node.shape and node.shape != shape:
            shape = broadcast_shapes(shape, node.shape) if shape else node.shape
    return shape


broadcast_shapes = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)


@functools.lru_cache(maxsize=4096, typed=True)  # NumPy holds that float64 equals None, and float.
def _resolve(ufunc: Any, dtype: DType | None, *types: DType | type) -> Loop:
    name: str = ufunc.__name__
    if not any(getattr(sys.modules.get(module), name, None) is ufunc for module in _MODULES):
        raise lacking(f"{name}, which is neither NumPy's ufunc nor SciPy's")
    if name not in UFUNC_NAMES:
        raise lacking(name)
    types = tuple(BOOL if each is bool else each for each in types)
    if name in _COMPARISONS and any(each is int for each in types):
        # NumPy's own answer here is a loop for integers of any size.
        (other,) = (each for each in types if isinstance(each, np.dtype))
        types = (other, other) if other.kind in "iu" else types
    forced = {} if dtype is None else {"signature": (None,) * len(types) + (dtype,)}
    *inputs, output = map(checked, ufunc.resolve_dtypes((*types, None), **forced))
    if kind(inputs[0]) == "c" and name not in _TAKE_COMPLEX:
        raise lacking(f"{name} of complex numbers")

    is_float_quotient = name == "floor_divide" and kind(output) == "f"
    formula = _float_floor_divide if is_float_quotient else _FORMULAS.get(name)
    return Loop(Op(_RENAMED.get(name, name)), formula, tuple(inputs), output)


def apply(ufunc: np.ufunc, values: Sequence[Value], dtype: DTypeLike | None = None) -> Node:
    types: list[Any] = [x.dtype if isinstance(x, (Node, np.ndarray)) else type(x) for x in values]
    op, formula, inputs, output = _resolve(ufunc, None if dtype is None else checked(dtype), *types)
    if ufunc is np.power and not isinstance(exponent := values[1], Node):
        if output.kind == "i" and np.any(np.less(exponent, 0)):
            raise ValueError("integers have no negative powers; write the exponent as a float")
        if type(exponent) in (int, float) and exponent in _POWERS and output.kind != "u":
            base = as_node(values[0], output, values)
            return Node(_POWERS[exponent], (base,), output, base.shape)  # type: ignore[index]
    try:
        operands = [
            x if type(x) is Node and x.dtype is each else as_node(x, each, values)
            for x, each in zip(values, inputs)
        ]
    except OverflowError:
        has_bools = any(isinstance(each, np.dtype) and each == BOOL for each in types)
        if ufunc.__name__ not in _COMPARISONS or inputs[0].kind not in "iu" or has_bools:
            raise
        beyond = [(math.inf if x > 0 else -math.inf) if isinstance(x, int) else x for x in values]
        return apply(ufunc, beyond)
    if formula:
        return formula(*operands)
    return Node(op, tuple(operands), output, broadcast(operands))


def apply_to_one(ufunc: np.ufunc, node: Node) -> Node:
    """A case of `apply`, in half of its time."""
    op, formula, (dtype,), output = _resolve(ufunc, None, node.dtype)
    if node.dtype is not dtype:
        node = nodes.cast(node, dtype)
    return formula(node) if formula else Node(op, (node,), output, node.shape)


@functools.lru_cache(maxsize=4096, typed=True)
def plain_loop(ufunc: np.ufunc, *types: DType | type) -> Loop | None:
    """None unless it is one op whatever the values are."""
    loop = _resolve(ufunc, None, *types)
    compares_integers = ufunc.__name__ in _COMPARISONS and loop.inputs[0].kind in "iu"
    may_be_beyond = compares_integers and any(each is int for each in types)
    return None if loop.formula or ufunc is np.power or may_be_beyond else loop


def apply_to_two(ufunc: np.ufunc, a: Any, b: Any) -> Node:
    """Like `apply_to_one`, for nodes and for Python's or NumPy's numbers."""
    left: Any = a.dtype if type(a) is Node or type(a) not in NUMBERS else type(a)
    right: Any = b.dtype if type(b) is Node or type(b) not in NUMBERS else type(b)
    if not (loop := plain_loop(ufunc, left, right)):
        return apply(ufunc, [x if type(x) is Node else value_of(x) for x in (a, b)])
    first, second = loop.inputs
    if type(a) is not Node:
        a = nodes.number(a, first)
    elif a.dtype is not first:
        a = nodes.cast(a, first)
    if type(b) is not Node:
        b = nodes.number(b, second)
    elif b.dtype is not second:
        b = nodes.cast(b, second)
    shape = a.shape
    if b.shape and b.shape != shape:
        shape = broadcast_shapes(shape, b.shape) if shape else b.shape
    return Node(loop.op, (a, b), loop.output, shape)


def apply_op(name: str, values: Sequence[Value]) -> Node:
    """An op that is no ufunc. Floats keep their dtype, and integers give float64."""
    dtype = result_type(values)
    if kind(dtype) == "c":
        raise lacking(f"{name} of complex numbers")
    if kind(dtype) != "f" and not (name == "fma" and dtype != BOOL):
        dtype = FLOAT64
    return call(name, *[as_node(value, dtype, values) for value in values])


def where(condition: Value, x: Value, y: Value) -> Node:
    values = (condition, x, y)
    is_plain = type(x) is Node and type(y) is Node and x.dtype is y.dtype
    dtype = x.dtype if is_plain else result_type([x, y])  # type: ignore[union-attr]
    first, second = as_node(x, dtype, values), as_node(y, dtype, values)
    operands = as_node(condition, BOOL, values), nodes.typed(first), nodes.typed(second)
    return Node(WHERE, operands, dtype, broadcast(operands))
