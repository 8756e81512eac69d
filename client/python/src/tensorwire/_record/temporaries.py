"""Whether the right-hand side of an assignment is a temporary, as in `y[i] = a @ b` or `y += a @ b`.

Python still holds it during the write, so its product would be stored for a later use that cannot
come. The count of its references tells, as it does for NumPy. A wrong guess costs only time.
"""

import sys

from . import drafts
from .arrays import Remote
from .nodes import Node


class _Probe:
    def __setitem__(self, key: object, value: object) -> None:
        self.references = sys.getrefcount(value)


def _references_to_a_variable() -> int:
    probe, variable = _Probe(), object()
    probe[0] = variable
    return probe.references


# A Python that lends a variable's reference counts no fewer for a temporary, and so none is found.
NAMED = _references_to_a_variable()


def mark(references: int, array: Remote) -> Node:
    """`references` are to the array, as an operator's method counts them. Unmark the node after the
    write."""
    if array._draft:
        drafts.realise()
    if node := array._whole:
        node.is_temporary = references < NAMED
        return node
    view = array._view
    has_other_views = sys.getrefcount(view.storage) > 2
    node = view.storage.node
    node.is_temporary = references < NAMED and not has_other_views
    return node
