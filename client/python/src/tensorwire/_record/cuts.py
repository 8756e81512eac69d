"""Stores the state of a loop whose graph has grown long.

Each cut is at the same line as the one before, so that the parts have the same text and share their
kernels. Every new array is looked at, so sizes are first estimated by `Node`, and then made exact.
"""

from .._site import Site, caller
from . import jobs, placement, users
from .nodes import Node, by_age, new_holders, serial, walk
from .orphans import with_room
from .storing import AFFORDABLE_BYTES, footprint, store

# These count nodes.
SHORT = 24  # Is never cut.
_LONG = 256  # Is cut when the loop next comes to the line of its last cut.
_LONGEST = 500  # Is cut anywhere, to stay within the limits of a program.
_MOST_SITES = 16

MOST_NEW_HOLDERS = 1024


def cut(node: Node) -> None:
    """Takes the lock itself."""
    if len(new_holders) > MOST_NEW_HOLDERS:
        with jobs.lock:
            users.link_held()
    least = SHORT if len(node.cuts) > 2 else _LONG
    if node.serial - node.since <= least or node.weight <= least:  # Spares looking for the site.
        return
    most = min(node.weight, node.serial - node.since)
    if node.trace or not _is_due(node, most, site := caller()):
        return
    session = placement.session_of(node)
    scope = session.scope()
    session.sequence(node.instance, scope)  # Opening it waits, so it comes before the lock.
    with jobs.lock:
        users.link_held()
        steps = _weigh(node)
        _update_neighbours(node, steps)
        # An estimate that was not far out counts, or the graph would be weighed at each op.
        if not _is_due(node, 3 * node.weight // 2, site):
            return
        if not (state := _state(node, steps)):
            for each in steps:
                each.since = node.serial - _LONG // 2  # It is looked at again that much later.
            return
        sites = [each for each in node.cuts[1:] if each != site]
        cuts = (serial(), *sites[-_MOST_SITES:], site)
        with_room(session, scope, lambda: store(state, scope))
        for each in state:
            each.cuts = cuts
        _update_neighbours(node, [*state, *_weigh(node)])
    session.sequence(state[-1].instance, scope).pace(scope)


def _is_due(node: Node, weight: int, site: Site) -> bool:
    if not node.cuts or node.cuts[-1] == site:
        return weight > _LONG
    # A loop whose body is very long has several places for cuts.
    return weight > (SHORT if site in node.cuts else _LONGEST)


def _weigh(root: Node) -> list[Node]:
    """Gives the steps of `root`, with their weights made exact: a shared part counts once."""
    steps, now = walk([root]), serial()
    below: dict[Node, int] = {}  # A bit for each node.
    for node in steps:
        bits = 0
        for operand in node.operands:
            bits |= below.setdefault(operand, 1 << len(below))
            if operand.cuts > node.cuts:  # noqa: PLR1730 - max() is slower.
                node.cuts = operand.cuts
        bits = below[node] = bits | 1 << len(below)
        node.weight = bits.bit_count()
        node.since = now - node.weight
    return steps


def _update_neighbours(root: Node, weighed: list[Node]) -> None:
    """The other values of this step of the loop would pass the old estimates on to the next."""
    known = set(weighed)
    stack, stale = [node for node in weighed if node.is_held], set()
    while stack:
        for user in stack.pop().lazy_users():
            if user.serial > root.serial - _LONG and user not in known and user not in stale:
                stale.add(user)
                stack.append(user)
    for node in sorted(stale, key=by_age):
        node.estimate()


def _state(root: Node, steps: list[Node]) -> list[Node]:
    """The variables of the loop that `root` is in, without any broadcast on the way to it."""
    variables = [x for x in steps[:-1] if 8 * x.weight >= root.weight and x.is_held]
    for size in sorted({x.size for x in variables}):
        state = [x for x in variables if x.size <= size]
        if 4 * len(walk([root], state)) <= len(steps):
            break
    else:
        if root.weight > _LONGEST + SHORT:  # A join, which may be too much for one request.
            return [x for x in dict.fromkeys(root.operands) if x.session and x.weight > 2]
        state, size = [root], root.size
    largest = max(x.nbytes for x in state)
    if root.weight <= _LONGEST and largest > AFFORDABLE_BYTES and largest > footprint(steps):
        return []
    # These would each compute the same steps again, and keep the loop's old tensors alive.
    dropped = {x for node in steps for x in node.operands if len(x.users) > 1 and not x.is_held}
    inside = set(steps)
    state += [x for x in users.held_readers(dropped) if x not in inside and x.size <= size]
    return sorted(state, key=by_age)
