"""Which lazy values become tensors, and when. Callers hold `jobs.lock`.

Cheap values stay lazy, so that they fuse into whatever reads them. A value is stored when computing
it again would be costly, or when `cuts`, `orphans` or `writes` ask for it.
"""

from collections.abc import Collection, Iterator, Sequence

from .._rpc.scope import Scope
from .._site import caller
from . import jobs, users
from .jobs import Job
from .nodes import COPY, VIEW, Node, by_age, bytes_of, original, walk

# These count nodes, and keep a request within the limits of a program.
_COSTLY = 96
_MOST_OPERANDS = 1000
_MOST_ROOTS = 256

_MOST_REPEATS = 8
AFFORDABLE_BYTES = 256 << 20


def batches(roots: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """Groups that suit one request each. Store each before asking for the next."""
    if len(roots) == 1:
        yield roots
        return
    by_server: dict[object, list[Node]] = {}
    for node in roots:
        by_server.setdefault((node.session, node.instance), []).append(node)
    for group in by_server.values():
        for start in range(0, len(group), _MOST_ROOTS):
            yield from _halves(group[start : start + _MOST_ROOTS])


def _halves(roots: Sequence[Node]) -> Iterator[Sequence[Node]]:
    if (
        len(roots) == 1
        or len(roots) + sum([len(x.operands) for x in walk(roots)]) <= _MOST_OPERANDS
    ):
        yield roots
    else:
        yield from _halves(roots[: len(roots) // 2])
        yield from _halves(roots[len(roots) // 2 :])


def store(nodes: Sequence[Node], scope: Scope, echo: bool = True) -> None:
    """A value that may fail gets a request of its own, so that it fails alone.

    It waits only if the server may lack room. If it does lack it, this raises, and the value is still
    lazy. With `echo`, a tiny value may end up in the client instead.
    """
    nodes = [node for node in nodes if not node.trace]
    safe = [node for node in nodes if not node.is_fallible]
    alone = [[node] for node in nodes if node.is_fallible]
    for group in (safe, *alone):
        for batch in batches(group):
            if roots := [node for node in batch if node.op]:
                store_together(roots, scope, echo)


def store_together(roots: Sequence[Node], scope: Scope, echo: bool = True) -> None:
    """Like `store`, in one request."""
    steps, extras = plan_without_waiting(roots, roots, scope)
    keep = [*roots, *extras]
    if _has_room(keep, steps, scope):
        Job(scope, keep=keep, site=caller(), echo=echo).send()
        return
    large, tiny = jobs.by_size(keep) if echo and not roots[0].is_fallible else (keep, [])
    Job(scope, keep=large, fetch=tiny, site=caller()).send_and_confirm()


def _has_room(values: Sequence[Node], steps: Sequence[Node], scope: Scope) -> bool:
    """Also for the temporaries that the server may need, roughly."""
    first = values[0]
    assert first.session
    size = bytes_of({*values, *[node for node in steps if node.op and node.op.is_costly]})
    return first.session.sequence(first.instance, scope).has_room(size, len(values))


def plan_without_waiting(
    roots: Sequence[Node], settled: Collection[Node], scope: Scope
) -> tuple[list[Node], list[Node]]:
    """The steps of a request for `roots`, and those of them that it should also store."""
    steps, extras = plan(roots, settled, jobs.TINY_BYTES)
    if not extras:
        return steps, extras
    if _has_room(extras, steps, scope):
        if not roots[0].is_fallible:
            return steps, extras
        store(extras, scope)
    return walk(roots), []


def plan(
    roots: Sequence[Node], settled: Collection[Node], allowance: int
) -> tuple[list[Node], list[Node]]:
    """The steps of a request for `roots`, and those of them that it should also store.

    Those would be computed again at some cost, and the program can reach them other than through
    `settled`. Each is a reduction, or is within the `allowance` of bytes or the size of a leaf.
    """
    steps = walk(roots)
    costly, dropped = _costly(steps)
    if dropped and (others := _other_variables(dropped, steps)):
        steps = walk([*roots, *others])
        costly, _ = _costly(steps)
    for node in steps:
        if (holder := node.holder) and holder() is not None and not node.is_temporary:
            node.has_run = True
    if not (costly := {node for node in costly if not (node.trace or node in settled)}):
        return steps, []
    users.link_held()
    unreachable: set[Node] = set()
    chosen = []
    oldest = min(costly, key=by_age).serial
    for node in reversed(steps):
        if node.serial < oldest:
            break
        if node in settled or not (node.is_wanted or node.has_user_outside(unreachable)):
            unreachable.add(node)
        elif node in costly and _may_be_tied_down(node):
            if node.nbytes > allowance and not (node.op and node.op.is_costly):
                allowance = max(allowance, footprint(steps))
                if node.nbytes > allowance:
                    continue
            unreachable.add(node)
            chosen.append(node)
    return steps, chosen[:_MOST_ROOTS][::-1]


def _costly(steps: Sequence[Node]) -> tuple[set[Node], set[Node]]:
    """Gives the reductions, the long chains, the formulas that a broadcast or a routine repeats, and
    the state of a loop that makes a request at each step. That state is whatever builds on a value that
    an earlier request computed and the program has since dropped. It gives those values too."""
    costly: set[Node] = set()
    dropped: set[Node] = set()
    state: set[Node] = set()
    for place, node in enumerate(steps):
        op = node.op
        assert op
        if op.is_costly or (place > _COSTLY and node.weight > _COSTLY):
            costly.add(node)
        for operand in node.operands:
            if operand.has_run and not operand.is_held:
                dropped.add(operand)
                state.add(node)
            elif state and operand in state:
                state.add(node)
            if not operand.op:
                continue
            formula = operand.operands[0] if operand.op is VIEW else operand
            if not (formula.op and formula.holder):
                continue
            if (op.is_routine and _is_unfused_again(formula)) or (
                formula.shape != node.shape and _is_repeated(formula, node)
            ):
                costly.add(formula)
    # A dropped scalar says nothing of arrays.
    if state and not any(node.shape for node in dropped):
        state = {node for node in state if node.nbytes <= jobs.TINY_BYTES}
    return costly | state, dropped


def _is_unfused_again(formula: Node) -> bool:
    """For the operand of a routine, which the server computes into a temporary each time."""
    is_formula = original(formula).op not in (None, VIEW) and bool(formula.instance)
    return formula.has_run and formula.is_held and is_formula


def _is_repeated(formula: Node, user: Node) -> bool:
    return (
        bool(formula.shape)
        and user.size > _MOST_REPEATS * formula.size
        and formula.is_held
        and formula.op not in (COPY, VIEW)
        and any(operand.session for operand in formula.operands)  # It is no source.
    )


def _other_variables(dropped: set[Node], steps: Sequence[Node]) -> list[Node]:
    """Those of a loop that its requests do not need, such as a solution that is read at the end.
    They would grow longer at each step, and each length is a new kernel."""
    inside, last, most = set(steps), steps[-1], max(node.nbytes for node in dropped)
    others = [
        node
        for node in users.held_readers(dropped, most=len(steps) + _COSTLY)
        if node not in inside
        and (node.session, node.instance) == (last.session, last.instance)
        and node.nbytes <= most
        and not node.is_fallible
    ]
    return others if len(others) + len(walk(others, inside)) <= _COSTLY else []


def footprint(steps: Sequence[Node]) -> int:
    """The bytes of the largest leaf. A value that is no larger is no broadcast of the leaves."""
    leaves = {x for node in steps for x in node.operands if not x.op and x.shape}
    return max([x.nbytes for x in leaves], default=0)


def _may_be_tied_down(node: Node) -> bool:
    """A value made of sources alone can meet the tensors of any replica, until it is stored."""
    session = node.session
    return session is not None and bool(node.instance or not session.settings.spread_tensors)
