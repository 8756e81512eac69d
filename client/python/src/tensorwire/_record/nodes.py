"""Values, as a graph of ops whose leaves are resident tensors, local arrays and numbers."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import os
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

import numpy as np

from .._dtypes import Array, DType, Shape, name_of
from .._errors import InvalidArgumentError
from .._layout import Layout
from .._rpc.session import Resident, Session

if TYPE_CHECKING:
    from .._rpc.sequence import Work
    from .._site import Site
    from .failures import Outcome

MAX_RANK = 8

# Held from looking at a graph until its request has its place in the sequence and the graph says
# so. It is one for all clients, since their arrays mix. Its holder waits for a server only when
# memory is short there, or when it reads another client's tensor.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


class Op(NamedTuple):
    """A function of the program language."""

    name: str
    options: tuple[tuple[str, object], ...] = ()  # Keyword arguments that are literals.
    keywords: tuple[str, ...] = ()  # The names under which the last operands are passed.
    is_costly: bool = False  # A reduction or a routine, which is worth storing whatever its size.
    grouped: tuple[int, int | None] | None = None  # The slice of operands that is one tuple.
    is_routine: bool = False  # Its operands do not fuse into it.
    results: int = 1  # With several, the node stands for the call, and each has a RESULT node.


WHERE = Op("where")
COPY = Op("copy")
VIEW = Op("as_strided")  # The node's `value` is the layout.
PICK = Op("pick")  # x[i, j], of the operands x, i and j.
PLACE = Op("place")  # x after x[i, j] = v, of the operands x, i, j and v.
LOOP = Op("for", is_costly=True)  # The node's `value` is the body.
VARIABLE = Op("variable")  # Of a loop, at the start of a step. The operand is its initial value.
RESULT = "result"  # The name of an op whose one option says which result of its operand it is.

# In place of the client of an array that has none yet. See `placement`.
UNPLACED: Session = object.__new__(Session)

_serials = itertools.count(1)
serial = _serials.__next__  # Numbers things in the order that they are made.


# A holder is a storage, or an array that has none yet. Its `_held()` gives its value.
new_holders: list[ref[Any]] = []  # Those whose values may not be linked yet. See `users`.
_NO_USERS: Any = frozenset()


class Facts:
    """What the client has learnt of a value. A write gives the node other facts, so an answer that
    was on its way is then noted where nobody looks."""

    __slots__ = ("copy", "count", "waits")

    def __init__(self, waits: int = 0, copy: Array | None = None) -> None:
        self.waits = waits  # For its elements, since it was last copied.
        self.copy = copy  # Of all its elements.
        self.count: int | None = None  # Of its elements that are not zero.


class Node:
    """A value. A lazy one has an `op`, and becomes a leaf with a `value` once it is stored.

    Only a write in place changes the value of a node, after whatever needs the old one is stored.
    Making a node takes no lock, and changing one takes `jobs.lock`.
    """

    __slots__ = (
        "__weakref__",
        "cuts",
        "dtype",
        "echo",
        "facts",
        "has_run",
        "holder",
        "instance",
        "is_fallible",
        "is_linked",
        "is_temporary",
        "op",
        "operands",
        "outcome",
        "serial",
        "session",
        "shape",
        "since",
        "site",
        "trace",
        "users",
        "value",
        "weight",
    )

    def __init__(
        self,
        op: Op | None,
        operands: tuple[Node, ...],
        dtype: DType,
        shape: Shape,
        value: Any = None,
    ) -> None:
        if len(shape) > MAX_RANK:
            raise too_many_dimensions(shape)
        self.op, self.operands, self.value = op, operands, value
        self.dtype, self.shape = dtype, shape
        self.serial = since = serial()
        self.holder: ref[Any] | None = None
        self.site: Site | None = None  # The user's line, if the server checks its indices.
        self.outcome: Outcome | None = None  # Of the last request that made or wrote it.
        self.echo: tuple[Work, int] | None = None  # The result that brings a copy of it.
        self.facts: Facts | None = None
        self.has_run = False  # Whether a request has computed it without storing it.
        self.is_temporary = False  # Its holder will probably end with the present statement.
        self.is_linked = False  # Whether it is among the `users` of its operands.
        self.users: set[ref[Node]] = _NO_USERS
        self.is_fallible = False  # By an index, or by the tensors of two clients or servers.
        self.trace = 0  # Its innermost trace, if it is traced. See `traces`.
        self.cuts: tuple[Any, ...] = ()

        session, instance, weight, is_mixed = None, "", 1, False
        for operand in operands:  # It includes `estimate`, since this is the hottest of all loops.
            weight += operand.weight
            if operand.session is None:
                continue
            if session is None:
                session, instance = operand.session, operand.instance
            elif operand.session is not session or operand.instance != instance:
                is_mixed = True
            if operand.since < since:  # noqa: PLR1730 - min() is slower.
                since = operand.since
            if operand.cuts and operand.cuts > self.cuts:
                self.cuts = operand.cuts
            if operand.trace and operand.trace > self.trace:
                self.trace = operand.trace
            if operand.is_fallible:
                self.is_fallible = True
        self.session: Session | None = session  # None if it is made of local data alone.
        self.instance: str = instance  # The id of the server that it belongs on, if any.
        self.weight: int = weight
        self.since: int = since
        if is_mixed or session is UNPLACED:
            self._bring_together()

    def _bring_together(self) -> None:
        """An unplaced value is among its operands' users at once, so that `place` can find it."""
        session, instance = UNPLACED, ""
        for each in self.operands:
            if session is UNPLACED and each.session:
                session = each.session
            instance = instance or each.instance
        self.session, self.instance = session, instance
        for each in self.operands:
            if each.session is None:
                continue
            if each.session is UNPLACED and session is not UNPLACED:
                place([each], session)
            if each.session is UNPLACED:
                each.add_user(self)
            if each.session is not session or each.instance not in (instance, ""):
                self.is_fallible = True

    def estimate(self) -> None:
        """For `cuts`. Neither `weight` nor `serial - since` is much below the size of its graph, and
        `cuts` is a serial followed by the sites at which its loop has been cut."""
        weight, since = 1, self.serial
        cuts: tuple[Any, ...] = ()
        for operand in self.operands:
            weight += operand.weight
            if operand.since < since and operand.session:
                since = operand.since
            if operand.cuts > cuts:  # noqa: PLR1730 - max() is slower.
                cuts = operand.cuts
        self.weight, self.since, self.cuts = weight, since, cuts

    @property
    def is_held(self) -> bool:
        """Whether the program has an array with this value."""
        return self.holder is not None and self.holder() is not None

    @property
    def is_wanted(self) -> bool:
        """Whether it is held, and by more than a temporary."""
        return self.holder is not None and self.holder() is not None and not self.is_temporary

    @property
    def is_resident(self) -> bool:
        return type(self.value) is Resident

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def learnt(self) -> Facts:
        facts = self.facts = self.facts or Facts()
        return facts

    def add_user(self, user: Node) -> None:
        # Made first, so that no thread comes between the test and the assignment.
        first: set[ref[Node]] = set()
        if self.users is _NO_USERS:
            self.users = first
        self.users.add(ref(user, self.users.discard))

    def has_user_outside(self, known: set[Node]) -> bool:
        if len(self.users) > len(known):
            return True
        for each in list(self.users):
            if (user := each()) not in known and user and user.op:
                return True
        return False

    def lazy_users(self) -> list[Node]:
        return [user for each in list(self.users) if (user := each()) and user.op]

    def become(self, value: Resident | Array) -> None:
        """Makes it a leaf."""
        if isinstance(value, Resident):
            self.instance = value.tensor.instance
            residents.add(self)
        else:
            residents.discard(self)
        self.value, self.op, self.echo = value, None, None
        self.weight, self.since, self.is_fallible = 1, sys.maxsize, False
        self._set_operands(())

    def become_view(self, base: Node, layout: Layout) -> None:
        self._set_operands((base,))
        self.value, self.op, self.weight = layout, VIEW, 2

    def _set_operands(self, operands: tuple[Node, ...]) -> None:
        for old in self.operands:
            if old.users:
                old.users.discard(ref(self))
        for new in operands if self.is_linked else ():
            new.add_user(self)
        self.operands = operands


class Residents:
    """The nodes that have tensors."""

    def __init__(self) -> None:
        self._nodes: set[ref[Node]] = set()
        self._forget = self._nodes.discard
        self._credit = 0

    def add(self, node: Node) -> None:
        self._nodes.add(ref(node, self._forget))
        self._credit += 3 + (node.nbytes >> 16)

    def discard(self, node: Node) -> None:
        self._nodes.discard(ref(node))

    def is_due_for_search(self) -> bool:
        """Calls and new memory pay for a search, so that its cost for each of them is constant."""
        self._credit += 1
        return self._credit >= max(len(self._nodes), 32)

    def charge(self, visited: int) -> None:
        """Puts the next search off, after one that went on to so many other nodes."""
        self._credit -= visited

    def search(self) -> list[Node]:
        self._credit = 0
        return [node for each in list(self._nodes) if (node := each()) and node.is_resident]


residents = Residents()


def place(values: Iterable[Node], session: Session | None) -> None:
    """Gives a client to the unplaced ones, and to all the unplaced that they are connected with."""
    stack = [] if session is UNPLACED else list(values)
    while stack:
        if (node := stack.pop()).session is UNPLACED:
            node.session = session
            stack += node.operands
            stack += node.lazy_users()


def too_many_dimensions(shape: Shape) -> InvalidArgumentError:
    return InvalidArgumentError(f"{len(shape)} dimensions are too many; the limit is {MAX_RANK}")


def resident(whole: Resident) -> Node:
    node = Node(None, (), whole.tensor.dtype, whole.tensor.shape)
    node.session = whole.tensor.session
    node.become(whole)
    return node


def local(array: Array) -> Node:
    """`array` is the node's own from now on."""
    return Node(None, (), array.dtype, array.shape, array)


def number(value: Any, dtype: DType) -> Node:
    """An input that has this dtype when it meets a tensor that does. Raises as NumPy would."""
    if dtype.char == "d":
        return Node(None, (), dtype, (), float(value))
    array = np.array(value, dtype)
    plain = array.item()
    is_too_wide = isinstance(plain, complex) or (isinstance(plain, int) and plain >= 1 << 63)
    return Node(None, (), dtype, (), array if is_too_wide else plain)


@functools.cache
def cast_to(dtype: DType) -> Op:
    return Op(name_of(dtype))


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else Node(cast_to(dtype), (node,), dtype, node.shape)


def typed(node: Node) -> Node:
    """Makes a tensor of a number, for where it meets none."""
    if isinstance(node.value, (int, float)):
        return Node(cast_to(node.dtype), (node,), node.dtype, ())
    return node


def copy(node: Node) -> Node:
    return Node(COPY, (typed(node),), node.dtype, node.shape)


def original(node: Node) -> Node:
    """What it is a lazy copy of, or else itself. Callers hold the lock.

    A copy that gives a value its server, or takes it out of a trace, is an original: a request for
    its operand would go elsewhere or nowhere.
    """
    while node.op is COPY:
        (old,) = node.operands
        if (old.session, old.instance, old.trace) != (node.session, node.instance, node.trace):
            break
        node = old
    return node


def beside(node: Node, other: Node) -> Node:
    """Gives the server of `other` to a value that has none."""
    if node.session is UNPLACED:
        place([node], other.session or UNPLACED)
    if node.session is None or (other.instance and not node.instance):
        node = copy(node)
        node.session, node.instance = node.session or other.session, other.instance
    return node


def strided(node: Node, layout: Layout) -> Node:
    if layout.shape == node.shape and layout == Layout.row_major(node.shape):
        return node
    return Node(VIEW, (typed(node),), node.dtype, layout.shape, layout)


def reshape(node: Node, shape: Shape) -> Node:
    return strided(node, Layout.row_major(shape))


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    return strided(node, Layout.row_major(node.shape).broadcast(shape))


def transpose(node: Node, axes: list[int] | tuple[int, ...]) -> Node:
    return strided(node, Layout.row_major(node.shape).transpose(axes))


def checked_later(node: Node, site: Site) -> Node:
    """Marks an op whose indices only the server can check."""
    node.is_fallible, node.site = True, site
    return node


def bytes_of(some: Iterable[Node]) -> int:
    return sum([node.nbytes for node in some])


by_age = operator.attrgetter("serial")


def walk(roots: Iterable[Node], known: Iterable[Node] = ()) -> list[Node]:
    """The lazy nodes that computing `roots` takes if `known` are stored, in the recorded order."""
    seen, steps, stack = set(known), [], list(roots)
    while stack:
        node = stack.pop()
        if node.op is not None and node not in seen:
            seen.add(node)
            steps.append(node)
            stack += node.operands
    steps.sort(key=by_age)
    return steps
