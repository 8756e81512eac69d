"""Sends a draft as it is, if nothing has to be stored. Any other case is for `writes` and `reads`."""

from __future__ import annotations

import math
import sys
from weakref import ref

from .._dtypes import Array, DType, Shape
from .._rpc import encoding
from .._rpc.sequence import Sequence, Work
from .._rpc.session import Resident, Tensor
from .._site import caller
from . import drafts, nodes, reads, traces, users
from .arrays import Remote, Slice
from .drafts import Draft, Form, drafted
from .failures import Effect
from .jobs import TINY_BYTES
from .nodes import Node, lock, new_holders
from .printer import statement
from .writes import MOST_LAZY_BYTES

_NAMES = [f"x{place}" for place in range(drafts.MOST_OPS + 1)]


def write(
    target: Slice, draft: Draft, holder: Remote | None = None, operand: Remote | None = None
) -> bool:
    """False if it cannot, and then nothing has changed. `holder` is the array whose value the draft
    is, if there is one. For `x += y`, `operand` is y, whose draft does not read the tensor of x."""
    storage, shape, strides, offset = target
    traces.check_repeatable(storage.serial)
    with lock:
        base = storage.node
        if not _fits(draft, base, shape) or (holder is not None and holder._draft is not draft):
            return False
        if not offset and math.prod(shape) == base.size and base.nbytes <= MOST_LAZY_BYTES:
            return False
        if not _are_the_only_drafts(holder, operand):
            return False
        if new_holders:
            users.link_new()
        if base.users or base.facts or reads.is_being_read(base):
            return False
        tensor: Tensor = base.value.tensor
        sources: dict[Node, Tensor] = {}
        if not (fields := _encode(draft, sources, base)):
            return False
        follower = holder if base in sources else None
        if follower is not None and draft[2] != shape:
            return False
        if not (sequence := tensor.session.clear_sequence(tensor.instance)):
            return False
        fields.append(encoding.view(None, tensor.handle, shape, strides, offset))
        effect = Effect(tensor.session, sources, (), caller(2), base)
        if not (work := sequence.prepare_encoded(fields, [*sources.values()], tensor, effect)):
            return False
        work.is_relied_on, base.echo = True, None
        # An interrupt cannot part the request from what the graph says of it.
        try:
            _send(sequence, work, effect, target, follower)
        except BaseException:
            _send(sequence, work, effect, target, follower)
            raise
    if sequence.sender.needs_pacing():
        sequence.pace(tensor.session.scope())
    return True


def read(array: Remote, timeout: float | None) -> Array | None:
    """The value, if it is a tiny draft with a reduction or a product, and nothing goes wrong. The array
    keeps it."""
    with lock:
        if not ((draft := array._draft) and is_costly(draft)):
            return None
        sources: dict[Node, Tensor] = {}
        if draft[1].itemsize * math.prod(draft[2]) > TINY_BYTES or not _are_the_only_drafts(array):
            return None
        if not (fields := _encode(draft, sources)):
            return None
        tensors = [*sources.values()]
        session, instance = tensors[0].session, tensors[0].instance
        if not (sequence := session.clear_sequence(instance)):
            return None
        scope, effect = session.scope(timeout), Effect(session, sources, (), None, None)
        if not (work := sequence.prepare_encoded(fields, tensors, None, effect)):
            return None
        sequence.submit(work)
    sequence.sender.wait(work, scope, abandon=True)
    if effect.made.lost:
        return None
    (value,) = work.arrays
    node = nodes.local(value)
    node.session, node.instance, node.outcome, node.has_run = session, instance, effect.made, True
    node.since = sys.maxsize
    with lock:
        if array._draft is draft:
            node.holder, array._whole, array._draft = ref(array), node, None
    return None if effect.made.skipped else value.copy()


def is_costly(draft: Draft) -> bool:
    return type(draft[0]) is Form and draft[0].is_costly


def _fits(draft: Draft, base: Node, shape: Shape) -> bool:
    return (
        type(base.value) is Resident
        and (draft[2] == shape or not draft[2])
        and (draft[1] is base.dtype or draft[1] == base.dtype)
    )


def _are_the_only_drafts(first: Remote | None, second: Remote | None = None) -> bool:
    """Another might read what is to be written, or be a step that the request would leave unstored."""
    drafts.changes += 1
    count = 0
    spared = []
    for each in drafted:  # Other threads add to them meanwhile.
        count += 1
        if (array := each()) is not None and array._draft:
            if array is not first and array is not second:
                return False
            spared.append(each)
    drafted[:count] = spared
    return True


def _encode(
    draft: Draft, sources: dict[Node, Tensor], target: Node | None = None
) -> list[bytes] | None:
    """The fields of the program and the inputs. It adds the nodes that those view to `sources`. None
    if one has given up its tensor, or is a pending reader of `target`."""
    form = draft[0]
    fields = [(form.program or _print(form)) if type(form) is Form else _IDENTITY]
    for name, each in zip(_NAMES, draft[3]):
        if type(each) is not tuple:
            fields.append(encoding.number_input(name, each))
            continue
        node, shape, strides, offset = each
        if node.op:  # An element that has a name, and so a node.
            element, node, offset = node, node.operands[0], node.value.offset
            if node is target or type(node.value) is not Resident:
                return None
            sources[element] = node.value.tensor
        if not (tensor := sources.get(node)):
            if type(node.value) is not Resident:
                return None
            tensor = sources[node] = node.value.tensor
        fields.append(encoding.view(name, tensor.handle, shape, strides, offset))
    return fields


def _send(
    sequence: Sequence, work: Work, effect: Effect, target: Slice, follower: Remote | None
) -> None:
    """The `follower` reads the old value too. Afterwards it can read what was written."""
    storage, shape, strides, offset = target
    base = storage.node
    if follower is not None:
        effect.follow(follower)
    sequence.sender.submit(work)
    base.outcome = effect.written
    storage.version += 1
    if follower is not None:
        part = base, shape, strides, offset
        follower._draft = base.dtype, base.dtype, shape, (part,), (effect,)


def _print(form: Form) -> bytes:
    names = iter(_NAMES)
    lines: list[str] = []

    def name_of(each: Form | DType | None) -> str:
        if not isinstance(each, Form):
            return next(names)
        operands = [*map(name_of, each.operands)]
        lines.append(statement(each.op, name := f"v{len(lines)}", *operands))
        return name

    result = name_of(form)
    form.program = field = encoding.program_field(";".join([*lines, result]))
    return field


_IDENTITY = encoding.program_field(_NAMES[0])
