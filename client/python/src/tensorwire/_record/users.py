"""Which values are computed from a value. Callers hold `jobs.lock`.

Most nodes end with their statement, and nobody ever asks about them. So making a node notes only
what holds it, in `nodes.new_holders`. Before a question, the values that are still held are linked:
each node of their graphs is added to the `users` of its operands.
"""

import sys
from collections.abc import Iterable

from . import drafts
from .nodes import Node, by_age, new_holders


def link_held() -> None:
    if drafts.drafted:
        drafts.realise()
    if new_holders:
        link_new()


def link_new() -> None:
    """Leaves the drafts as they are."""
    count = 0
    for each in new_holders:  # Other threads add to them meanwhile.
        count += 1
        if (holder := each()) is not None and (node := holder._held()) and not node.is_linked:
            link(node)
    del new_holders[:count]


def link(root: Node) -> None:
    """None counts as linked until all are, so an interrupt leaves no gap."""
    found, seen = [root], set()
    for node in found:
        for operand in node.operands:
            if operand.session is not None:
                operand.add_user(node)
                if not operand.is_linked and operand not in seen:
                    seen.add(operand)
                    found.append(operand)
    for node in found:
        node.is_linked = True


def held_readers(nodes: Iterable[Node], most: int = sys.maxsize) -> list[Node]:
    """The nearest held values that are computed from `nodes`, in the recorded order. It gives none
    if the search would pass `most` nodes."""
    stack = list(nodes)
    seen = set(stack)
    held: list[Node] = []
    while stack:
        # In each turn: another thread may make something of a value, and then drop that value.
        if new_holders or drafts.drafted:
            link_held()
        users = stack.pop().users
        if len(seen) + len(users) > most:
            return []
        for each in list(users):
            user = each()
            if user is not None and user.op is not None and user not in seen:
                seen.add(user)
                (held if user.holder and user.holder() is not None else stack).append(user)
    held.sort(key=by_age)
    return held
