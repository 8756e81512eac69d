"""The body of a loop, which is the `value` of a LOOP node.

That node's operands are the number of steps, the initial variables, and the body's constants.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._site import Site
from .nodes import Node, by_age


class Loop(NamedTuple):
    variables: Sequence[Node]  # Tracers.
    test: Sequence[Node]  # The steps of `stop`.
    stop: Node | None  # It ends the loop before a step.
    steps: Sequence[Node]  # Those of `next`.
    next: Sequence[Node]
    constants: Sequence[Node]  # What the steps read that is the same each time.

    @property
    def outline(self) -> list[Node]:
        """The nodes from which all of the body can be reached."""
        return [*self.variables, *self.next, *([self.stop] if self.stop else [])]

    @staticmethod
    def of(variables: Sequence[Node], stop: Node | None, following: Sequence[Node]) -> Loop:
        trace, seen, constants = variables[0].trace, set(variables), []

        def steps_of(roots: Sequence[Node]) -> list[Node]:
            steps, stack = [], list(roots)
            while stack:
                if (node := stack.pop()) in seen:
                    continue
                seen.add(node)
                if node.trace < trace:
                    constants.append(node)
                else:
                    steps.append(node)
                    stack += node.operands
            return sorted(steps, key=by_age)

        test = steps_of([stop] if stop else [])
        return Loop(variables, test, stop, steps_of(following), following, constants)


def sites_of(steps: Sequence[Node]) -> list[Site]:
    """The lines whose indices the server is to check, also in loops."""
    sites: list[Site] = []
    for node in steps:
        if node.site:
            body = node.value
            sites += sites_of([*body.test, *body.steps]) if type(body) is Loop else [node.site]
    return sites
