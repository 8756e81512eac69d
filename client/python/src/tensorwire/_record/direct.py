"""Writes a draft in place, if nothing has to be stored first. Any other write is for `writes`."""

from __future__ import annotations

import math

from .._dtypes import DType
from .._rpc import encoding
from .._rpc.sequence import Sequence, Work
from .._rpc.session import Resident, Tensor
from .._site import caller
from . import drafts, reads, traces, users
from .arrays import Remote
from .drafts import Draft, Form, Part, drafted
from .failures import Effect
from .nodes import Node, lock, new_holders
from .printer import statement
from .views import Storage
from .writes import MOST_LAZY_BYTES

_NAMES = [f"x{place}" for place in range(drafts.MOST_OPS + 1)]


def write(
    storage: Storage,
    target: Part,
    draft: Draft,
    holder: Remote | None = None,
    operand: Remote | None = None,
) -> bool:
    """False if it cannot, and then nothing has changed. `holder` is the array whose value the draft
    is, if there is one. For `x += y`, `operand` is that of y, which does not read the target's tensor."""
    base, shape, strides, offset = target
    form, dtype, value_shape, inputs, _ = draft
    if (value_shape != shape and value_shape) or (dtype is not base.dtype and dtype != base.dtype):
        return False
    if not offset and math.prod(shape) == base.size and base.nbytes <= MOST_LAZY_BYTES:
        return False
    traces.check_repeatable(storage.serial)
    with lock:
        if storage.node is not base or (holder is not None and holder._draft is not draft):
            return False
        if not _is_only_reader(base, holder, operand):
            return False
        session = base.session
        assert session
        if not (sequence := session.clear_sequence(base.instance)):
            return False

        fields = [(form.program or _print(form)) if type(form) is Form else _IDENTITY]
        sources: dict[Node, Tensor] = {}
        for name, each in zip(_NAMES, inputs):
            if type(each) is not tuple:
                fields.append(encoding.number_input(name, each))
                continue
            node, extents, steps, start = each
            if not (tensor := sources.get(node)):
                if type(node.value) is not Resident:
                    return False
                tensor = sources[node] = node.value.tensor
            fields.append(encoding.view(name, tensor.handle, extents, steps, start))
        tensor = base.value.tensor
        fields.append(encoding.view(None, tensor.handle, shape, strides, offset))
        follower = holder if base in sources else None
        if follower is not None and value_shape != shape:
            return False

        effect = Effect(session, sources, (), caller(2), base)
        body, read = b"".join(fields), [*sources.values()]
        if not (work := sequence.prepare_write(body, read, tensor, effect)):
            return False
        work.is_relied_on, base.echo = True, None
        try:
            _send(sequence, work, effect, storage, target, follower)
        except (
            BaseException
        ):  # An interrupt cannot part the request from what the graph says of it.
            _send(sequence, work, effect, storage, target, follower)
            raise
    if sequence.sender.needs_pacing():
        sequence.pace(session.scope())
    return True


def _is_only_reader(base: Node, holder: Remote | None, operand: Remote | None) -> bool:
    """Whether a write to it would change no other value, nor anything that the client knows."""
    if type(base.value) is not Resident or base.facts or reads.is_being_read(base):
        return False
    drafts.changes += 1
    count = 0
    spared = []
    for each in drafted:  # Other threads add to them meanwhile.
        count += 1
        if (array := each()) is not None and array._draft:
            if array is not holder and array is not operand:
                return False
            spared.append(each)
    drafted[:count] = spared
    if new_holders:
        users.link_new()
    return not base.users


def _send(
    sequence: Sequence,
    work: Work,
    effect: Effect,
    storage: Storage,
    target: Part,
    follower: Remote | None,
) -> None:
    """The `follower` reads the old value too. Afterwards it can read what was written."""
    base = target[0]
    if follower is not None:
        effect.follow(follower)
    sequence.sender.submit(work)
    base.outcome = effect.written
    storage.version += 1
    if follower is not None:
        follower._draft = base.dtype, base.dtype, target[1], (target,), (effect,)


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
