"""One request of a sequence."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .._dtypes import Array
from .._errors import Error
from .encoding import encode_releases
from .leases import Lease
from .room import NOTHING
from .tensor import Tensor

# One measure bounds both the requests and the bytes of a backlog: 2,048 of them, or 64 MiB.
MOST_WEIGHT = 64 << 20
_LEAST_WEIGHT = 32 << 10


class Owner:
    """Whoever submitted a request. It is called on a background thread, and must not block or raise."""

    __slots__ = ()

    def is_doomed(self) -> bool:
        """Whether an earlier failure has left the request without an input, so that it must not run."""
        return False

    def has_follower(self) -> bool:
        """Whether the program holds a value that it will read from where the request writes it."""
        return False

    def explain_delay(self, lack: Error) -> Error:
        """What to tell those who wait for the request while the server has no room for it."""
        return lack

    def on_answer(self, work: Work) -> None:
        """Comes after that of all work that it depends on, and before any waiter wakes."""


NOBODY = Owner()


class Work:
    """Once it `is_answered`, it has its `error`, or its `arrays`, which are the results that came back
    inline."""

    __slots__ = (
        "arrays",
        "body",
        "borrowed",
        "end",
        "error",
        "handles",
        "is_answered",
        "is_inherited",
        "is_queued",
        "is_relied_on",
        "is_settled",
        "is_submitted",
        "is_withdrawn",
        "kept",
        "made",
        "may_have_run",
        "outside",
        "owner",
        "release_fields",
        "releases",
        "returns_arrays",
        "tensors",
        "weight",
        "written",
    )

    def __init__(
        self, body: bytes = b"", tensors: Collection[Tensor] = (), owner: Owner = NOBODY
    ) -> None:
        self.body, self.owner = body, owner
        # It holds the tensors that it names until it is submitted, since their releases are ordered
        # after it from then on. Those that are borrowed end outside the sequence, so it holds them
        # until it is answered.
        self.tensors = tensors
        self.borrowed: tuple[Tensor, ...] = ()
        self.handles: list[str] = []
        self.made: tuple[tuple[Lease, int], ...] = ()  # The tensors that it keeps, with charges.
        self.written: tuple[Lease, ...] = ()
        self.releases: Sequence[Lease] = ()
        self.release_fields = b""
        self.returns_arrays = False

        self.weight = max(_LEAST_WEIGHT, len(body))
        self.end = 0  # The weight of all work up to and including this.
        self.kept = NOTHING  # By all work up to and including this, if this keeps any.
        self.outside = NOTHING  # What calls outside the sequence had made when its message ended.

        # Whether the program goes on as if its new tensors were made. A lack of room then delays it,
        # and is no failure.
        self.is_relied_on = False
        self.is_inherited = False  # It was unanswered at a fork, and the parent may still run it.
        self.is_submitted = self.is_queued = self.is_withdrawn = self.may_have_run = False
        self.is_answered = False
        self.is_settled = False  # It is answered, and its owner has heard.
        self.error: Error | None = None
        self.arrays: list[Array] = []

    @property
    def changed(self) -> list[Lease]:
        return [*(lease for lease, _ in self.made), *self.written]

    def carry(self, releases: Sequence[Lease]) -> None:
        self.releases = releases
        self.release_fields = encode_releases([lease.handle for lease in releases])
