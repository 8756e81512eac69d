"""NumPy's model of an array: storage, and a view of it."""

from __future__ import annotations

from typing import NamedTuple
from weakref import ref

import numpy as np

from .._dtypes import DType, Shape
from .._layout import Layout
from .._rpc.session import Session
from .._site import Site
from . import cuts, nodes, placement
from .nodes import Node, Op
from .orders import Order

row_major = Layout.row_major

_PARTS = {"real": Op("real"), "imag": Op("imag")}


class Storage:
    """The elements that an array shares with its views. A write changes `node`, or its tensor."""

    __slots__ = ("__weakref__", "lazy_writes", "node", "serial", "version")

    def __init__(self, node: Node) -> None:
        if node.holder is not None:
            node = nodes.copy(node)
        self._begin(node)
        node.holder = holder = ref(self)
        nodes.new_holders.append(holder)

    @staticmethod
    def unheld(node: Node) -> Storage:
        """For a caller that makes it the node's holder."""
        storage = object.__new__(Storage)
        storage._begin(node)
        return storage

    def _begin(self, node: Node) -> None:
        self.node, self.serial, self.version = node, node.serial, 0
        self.lazy_writes: tuple[Site, ...] = ()  # The lines that have replaced all of it.

    def _held(self) -> Node:
        return self.node

    def replace(self, node: Node) -> None:
        """`node` is a new one. Callers hold `jobs.lock`."""
        node.holder = holder = ref(self)
        nodes.new_holders.append(holder)
        old, self.node = self.node, node
        old.holder = None


class Pick(NamedTuple):
    """A dimension that a remote scalar has indexed."""

    scalar: Storage
    extent: int
    stride: int
    site: Site


class View:
    """Some elements of a storage. With `picks`, the layout's offset is that for indices of 0."""

    __slots__ = ("is_read_only", "is_scalar", "layout", "part", "picks", "snapshot", "storage")

    def __init__(
        self,
        storage: Storage,
        layout: Layout,
        picks: tuple[Pick, ...] = (),
        part: str = "",  # Of complex elements: "real" or "imag".
        is_read_only: bool = False,
        is_scalar: bool = False,  # Where NumPy has a scalar, which cannot be written or viewed.
    ) -> None:
        self.storage, self.layout, self.picks, self.part = storage, layout, picks, part
        self.is_read_only, self.is_scalar = is_read_only, is_scalar
        # Its elements in a tensor of their own, and the version of the storage that they are from.
        self.snapshot: tuple[Storage, int] | None = None

    @property
    def session(self) -> Session:
        session = self.storage.node.session
        if session is nodes.UNPLACED:
            return placement.settle([self.storage.node, *self.indices])
        assert session
        return session

    @property
    def dtype(self) -> DType:
        dtype = self.storage.node.dtype
        return part_dtype(dtype) if self.part else dtype

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def node(self) -> Node:
        """The present value."""
        if self.snapshot and (snapshot := self.current_snapshot()):
            return snapshot.node
        node, layout = self.storage.node, self.layout
        if self.picks:
            operands = (nodes.strided(node, self.outer_layout), *self.indices)
            node = Node(nodes.PICK, operands, node.dtype, layout.shape)
            nodes.checked_later(node, self.picks[-1].site)
        elif layout.shape != node.shape or layout != row_major(node.shape):
            node = Node(nodes.VIEW, (node,), node.dtype, layout.shape, layout)
        return part_of(node, self.part) if self.part else node

    @property
    def indices(self) -> list[Node]:
        return [pick.scalar.node for pick in self.picks]

    @property
    def outer_layout(self) -> Layout:
        """With a leading dimension for each pick."""
        extents, steps = [x.extent for x in self.picks], [x.stride for x in self.picks]
        shape, strides, offset = self.layout
        return Layout((*extents, *shape), (*steps, *strides), offset)

    def current_snapshot(self) -> Storage | None:
        if (snapshot := self.snapshot) and snapshot[1] == self.storage.version:
            return snapshot[0]
        self.snapshot = None
        return None

    def is_contiguous(self, order: str = "C") -> bool:
        if self.part:
            return 0 in self.shape or set(self.shape) <= {1}
        if order == "C":
            return self.layout.is_contiguous
        return self.layout.transpose(range(len(self.shape))[::-1]).is_contiguous

    def is_same(self, other: View) -> bool:
        return (
            self.storage is other.storage
            and self.layout == other.layout
            and self.part == other.part
            and (
                not (self.picks or other.picks)
                or [x[:3] for x in self.picks] == [x[:3] for x in other.picks]
            )
        )

    def rearranged(
        self, layout: Layout, read_only: bool = False, picks: tuple[Pick, ...] = ()
    ) -> View:
        """Another view of the same storage, or of a copy if this is a scalar."""
        picks = picks or self.picks
        if len(layout.shape) + len(picks) > nodes.MAX_RANK:
            raise nodes.too_many_dimensions(layout.shape + (1,) * len(picks))
        storage = Storage(self.storage.node) if self.is_scalar else self.storage
        return View(storage, layout, picks, self.part, self.is_read_only or read_only)

    def with_part(self, part: str) -> View:
        return View(self.storage, self.layout, self.picks, part, self.is_read_only)


def new_view(node: Node, order: Order = None, may_be_scalar: bool = True) -> View:
    """A new array with this value, whose axes lie in memory in that order."""
    shape = node.shape
    if order is None:
        layout = row_major(shape)
    else:
        node, layout = nodes.transpose(node, order), Layout.lying_in(order, shape)
    storage = Storage(node)
    if node.weight > cuts.SHORT or len(nodes.new_holders) > cuts.MOST_NEW_HOLDERS:
        cuts.cut(storage.node)
    return View(storage, layout, (), "", False, may_be_scalar and not shape)


def part_dtype(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}")


def part_of(node: Node, part: str) -> Node:
    """The real or the imaginary part of complex numbers."""
    return Node(_PARTS[part], (node,), part_dtype(node.dtype), node.shape)
