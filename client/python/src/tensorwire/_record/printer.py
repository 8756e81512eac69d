"""A graph as a program. Numbers and offsets are inputs, so each step of a loop has the same text."""

import functools
from collections.abc import Sequence

import numpy as np

from .._dtypes import Array, name_of
from .._rpc.request import Operand
from .._rpc.session import Resident
from .loops import Loop
from .nodes import COPY, PICK, PLACE, RESULT, VARIABLE, VIEW, Node, Op, walk
from .traces import unreadable


def is_number(array: Array) -> bool:
    """Whether it goes as one. That is less to send, and reaches a kernel without passing through
    memory."""
    return not array.shape and array.dtype.kind in "biuf"


class Printer:
    """With `literally`, numbers are in the text. That is for a long trace."""

    def __init__(self, results: Sequence[Node], literally: bool = False) -> None:
        self.literally, self.separator = literally, ";"
        self.names: dict[Node, str] = {}
        self.inputs: dict[str, Operand] = {}
        self.input_names: dict[Node, str] = {}  # For a view of a lazy value, that of its offset.
        self.lines: list[str] = []
        self._write(walk(results), "")
        self.text = self.separator.join([*self.lines, self._listed(results)])

    def _write(self, steps: Sequence[Node], indent: str) -> None:
        names, lines = self.names, self.lines
        for node in steps:
            op, operands = node.op, node.operands
            if op is VIEW and type(whole := operands[0].value) is Resident and not self.literally:
                names[node] = self._input(node, Resident(whole.tensor, node.value))
                continue
            arguments: tuple[str, ...] = ()
            for operand in operands:
                arguments += (names.get(operand) or self._bind(operand),)
            if op is COPY:
                names[node] = arguments[0]
                continue
            name = names[node] = f"v{len(lines)}"
            if op is VIEW:
                shape, strides, offset = node.value
                start = self._input(node, offset)
                lines.append(f"{indent}{name}=as_strided({arguments[0]},{shape},{strides},{start})")
            elif node.value is None:
                lines.append(indent + statement(op, name, *arguments))
            else:
                self._write_loop(node.value, name, arguments, indent)

    def _write_loop(self, loop: Loop, name: str, operands: Sequence[str], indent: str) -> None:
        """The variables have the names of the results."""
        count, inner, lines = len(loop.variables), indent + " ", self.lines
        own = [f"{name}_{place}" for place in range(count)] if count > 1 else [name]
        self.names.update(zip(loop.variables, own, strict=True))
        self.separator = "\n"
        lines.append(f"{indent}{','.join(own)}={','.join(operands[1 : 1 + count])}")
        lines.append(f"{indent}for _ in range({operands[0]}):")
        self._write(loop.test, inner)
        if loop.stop:
            lines.append(f"{inner}if {self.names[loop.stop]}:break")
        self._write(loop.steps, inner)
        lines.append(f"{inner}{','.join(own)}={self._listed(loop.next)}")

    def _listed(self, values: Sequence[Node]) -> str:
        return ",".join([self.names.get(each) or self._bind(each) for each in values])

    def _bind(self, leaf: Node) -> str:
        value = leaf.value
        if type(value) is np.ndarray and is_number(value):
            name = f"{name_of(leaf.dtype)}({self._input(leaf, value.item())})"
        else:
            name = self._input(leaf, value)
        self.names[leaf] = name
        return name

    def _input(self, node: Node, value: Operand) -> str:
        if self.literally and isinstance(value, (int, float)):
            return repr(value)
        name = self.input_names[node] = f"x{len(self.inputs)}"
        self.inputs[name] = value
        return name


@functools.lru_cache(maxsize=4096)
def statement(op: Op, name: str, *operands: str) -> str:
    if op is VARIABLE:  # It has left its loop.
        raise unreadable()
    if op is PICK:
        return f"{name}={operands[0]}[{','.join(operands[1:])}]"
    if op is PLACE:
        return f"{name}={operands[0]};{name}[{','.join(operands[1:-1])}]={operands[-1]}"
    if op.name == RESULT:
        return f"{name}={operands[0]}_{op.options[0][1]}"
    if op.results > 1:
        name = ",".join(f"{name}_{place}" for place in range(op.results))
    if op.grouped:
        items, group = list(operands), slice(*op.grouped)
        items[group] = [f"({','.join(items[group])},)"]
        operands = tuple(items)
    plain = len(operands) - len(op.keywords)
    named = [*zip(op.keywords, operands[plain:], strict=True), *op.options]
    arguments = [*operands[:plain], *(f"{keyword}={value}" for keyword, value in named)]
    return f"{name}={op.name}({','.join(arguments)})"
