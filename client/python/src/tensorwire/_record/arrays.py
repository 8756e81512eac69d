"""What an array consists of."""

from __future__ import annotations

from weakref import ref

from .._layout import Layout
from . import drafts
from .drafts import Draft
from .nodes import Node, lock, new_holders
from .views import Storage, View


class Remote:
    """All that the modules below `RemoteArray` know of it.

    An array is a view of a storage. Most arrays are only ever operands, so neither is made until
    `_view` is asked for. An array has one of these three, and the others are None:

    _draft      If it is `_sliced` from a storage, the part that it views. Or else its value.
    _whole      Its value.
    _made_view  Its view.

    One that has only a value is in row-major order, and is a scalar if it has no dimensions.
    """

    __slots__ = ("__weakref__", "_draft", "_is_used", "_made_view", "_sliced", "_whole")

    _draft: Draft | None
    _whole: Node | None
    _made_view: View | None
    _sliced: Storage | None  # These two are only for one with a draft.
    _is_used: bool  # Whether its value has gone into another draft, or into a write.

    @property
    def _node(self) -> Node:
        """The present value."""
        if self._draft and not self._sliced:
            drafts.realise()
        return self._whole or (self._made_view or self._view).node

    @property
    def _view(self) -> View:
        if view := self._made_view:
            return view
        with lock:
            return self._made_view or self._make_view()

    @_view.setter
    def _view(self, view: View) -> None:
        with lock:
            old = self._whole
            self._made_view, self._whole, self._draft = view, None, None
            if old:
                old.holder = None

    def _held(self) -> Node | None:
        return self._whole

    def _make_view(self) -> View:
        if self._draft and self._sliced:
            view = View(self._sliced, Layout(*self._draft[3][0][1:]))
            self._made_view, self._draft = view, None
            return view
        node = self._node
        storage = Storage.unheld(node)
        view = View(storage, Layout.row_major(node.shape), (), "", False, not node.shape)
        new_holders.append(holder := ref(storage))
        node.holder, self._made_view, self._whole = holder, view, None  # No interrupt parts them.
        return view
