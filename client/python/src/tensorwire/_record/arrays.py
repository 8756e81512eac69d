"""What an array consists of."""

from __future__ import annotations

from typing import Any, ClassVar, TypeAlias
from weakref import ref

from .._dtypes import DType, Shape
from .._layout import Layout
from . import cuts, drafts
from .drafts import Draft
from .nodes import Node, lock, new_holders
from .orders import Order
from .views import Storage, View, new_view

# Some elements of a storage: that storage, and their shape, strides and offset.
Slice: TypeAlias = tuple[Storage, Shape, Shape, int]

_new = object.__new__
_new_tuple = tuple.__new__  # A third of the time of `Layout(...)`.


class Remote:
    """All that the modules below `RemoteArray` know of it.

    An array is a view of a storage. Most arrays are only ever operands, so neither is made until
    `_view` is asked for. An array is the first of these that is not None, and only moves on to `_whole`
    or to `_made_view`. So a thread that looks in this order finds one, whatever others do.

    _draft      Its value, without nodes. See `drafts`.
    _whole      Its value. With either, it is in row-major order, and a scalar if it has no dimensions.
    _made_view  Its view.
    _deferred   What its view is to be made of: a `Slice`, or an object with a `view()` that may wait.
    """

    __slots__ = ("__weakref__", "_deferred", "_draft", "_is_used", "_made_view", "_whole")

    _public: ClassVar[type[Remote]]  # `RemoteArray`, of which new arrays are.

    _draft: Draft | None
    _whole: Node | None
    _made_view: View | None
    _deferred: Any  # It is unset unless the others are None.
    _is_used: bool  # For a draft: whether it has gone into another, or into a write.

    @property
    def _node(self) -> Node:
        """The present value."""
        if self._draft:
            drafts.realise()
        return self._whole or (self._made_view or self._view).node

    @property
    def _view(self) -> View:
        if view := self._made_view:
            return view
        if self._draft or self._whole:
            with lock:
                return self._made_view or self._view_of_value()
        while not self._made_view:
            if (deferred := self._deferred) is None:  # Another thread has just made the view.
                continue
            if type(deferred) is tuple:
                view = View(deferred[0], _new_tuple(Layout, deferred[1:]))
            else:
                view = deferred.view()
            if self._deferred is deferred:  # Threads switch only at calls, so this needs no lock.
                self._made_view, self._deferred = view, None
        return self._made_view

    @_view.setter
    def _view(self, view: View) -> None:
        with lock:
            if old := self._whole:
                old.holder = None
            self._made_view = view
            self._whole = self._draft = self._deferred = None

    @property
    def dtype(self) -> DType:
        if draft := self._draft:
            return draft[1]
        if made := self._whole or self._made_view:
            return made.dtype
        if type(deferred := self._deferred) is tuple:
            return deferred[0].node.dtype  # type: ignore[no-any-return]
        return (deferred or self._view).dtype

    @property
    def _shape(self) -> Shape:
        if draft := self._draft:
            return draft[2]
        if node := self._whole:
            return node.shape
        if not self._made_view and type(deferred := self._deferred) is tuple:
            return deferred[1]  # type: ignore[no-any-return]
        return (self._made_view or self._view).layout.shape

    @property
    def _is_scalar(self) -> bool:
        if draft := self._draft:
            return not draft[2]
        if node := self._whole:
            return not node.shape
        return view.is_scalar if (view := self._made_view) else False

    def _held(self) -> Node | None:
        return self._whole

    def _view_of_value(self) -> View:
        node = self._node
        storage = Storage.unheld(node)
        view = View(storage, Layout.row_major(node.shape), (), "", False, not node.shape)
        new_holders.append(holder := ref(storage))
        node.holder, self._made_view, self._whole = holder, view, None  # No interrupt parts them.
        return view


def array_for(view: View) -> Any:
    array = _new(Remote._public)
    array._made_view, array._whole, array._draft = view, None, None
    return array


def deferred(what: object) -> Any:
    array = _new(Remote._public)
    array._deferred = what
    array._draft = array._whole = array._made_view = None
    return array


def wrap(node: Node, order: Order = None, may_be_scalar: bool = True) -> Any:
    """A new array with this value."""
    if order or node.holder or not (may_be_scalar or node.shape):
        return array_for(new_view(node, order, may_be_scalar))
    array = _new(Remote._public)
    array._whole, array._made_view, array._draft = node, None, None
    node.holder = holder = ref(array)
    new_holders.append(holder)
    if node.weight > cuts.SHORT or len(new_holders) > cuts.MOST_NEW_HOLDERS:
        cuts.cut(node)
    return array
