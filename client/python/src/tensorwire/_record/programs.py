"""The program of a request, and its inputs.

The steps of a loop differ only in their tensors, numbers and offsets, which are all inputs. So one
pass over a graph gathers those and notes its form, and a form is printed only the first time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._dtypes import name_of
from .._rpc.request import Operand
from .._rpc.session import Resident
from .._site import Site
from .nodes import LOOP, VIEW, Node, by_age
from .printer import Printer, is_number

_MOST_INPUTS = 1024
_MOST_REMEMBERED = 200_000  # Items of forms.

_new_tuple = tuple.__new__  # A third of the time of `Resident(...)`.


class _Texts(dict[tuple[object, ...], tuple[str, list[str]]]):
    """By form: the text, and the names of the inputs in the order that `Program` finds them."""

    _size = 0

    def remember(self, form: tuple[object, ...], text: str, names: list[str]) -> None:
        if self._size > _MOST_REMEMBERED:
            self.clear()
            self._size = 0
        self._size += len(form)
        self[form] = text, names


_texts = _Texts()


class Program:
    """Computes `results`. Make it with `jobs.lock` held."""

    __slots__ = ("has_arrays", "inputs", "sites", "sources", "text")

    text: str
    inputs: dict[str, Operand]
    sources: dict[Node, None]  # The nodes whose values the inputs give, but for numbers.
    sites: Sequence[Site]  # The lines whose indices the server is to check.
    has_arrays: bool  # Among its inputs.

    def __init__(self, results: Sequence[Node]) -> None:
        queue = [*results]
        form: list[object] = [len(queue)]
        places: dict[Node, int] = {}
        values: dict[Node, Any] = {}
        sources: dict[Node, None] = {}
        checked: list[Node] = []
        has_arrays = False
        for node in queue:
            if node in places:
                form.append(places[node])
                continue
            places[node] = len(places)
            op, value = node.op, node.value
            if op is None:
                if type(value) is not np.ndarray:
                    form.append(None)
                elif is_number(value):
                    form.append(name_of(node.dtype))
                    value = value.item()
                else:
                    form.append(None)
                    has_arrays = True
                values[node] = value
                if node.session:
                    sources[node] = None
                continue
            operands = node.operands
            if op is not VIEW:
                form += op, len(operands)
                queue += operands
                if op is LOOP:
                    form += len(value.variables), value.stop is None
                    queue += value.outline
                elif node.site:
                    checked.append(node)
            elif type(whole := operands[0].value) is Resident:
                form.append(None)
                values[node] = _new_tuple(Resident, (whole.tensor, value))
                sources[operands[0]] = None
                if node.outcome:
                    sources[node] = None
            else:
                form.append(value[:2])
                values[node] = value[2]
                queue += operands
        self.sources, self.has_arrays = sources, has_arrays
        self.sites = [x.site for x in sorted(checked, key=by_age) if x.site] if checked else ()

        if len(values) > _MOST_INPUTS:
            printer = Printer(results, literally=True)
            self.text, self.inputs = printer.text, printer.inputs
            return
        if (known := _texts.get(key := tuple(form))) is None:
            printer = Printer(results)
            known = printer.text, [printer.input_names[node] for node in values]
            _texts.remember(key, *known)
        self.text, names = known
        self.inputs = dict(zip(names, values.values()))
