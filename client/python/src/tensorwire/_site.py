"""Which of the user's lines called the package."""

import functools
import os
import sys
from types import CodeType
from typing import TypeAlias

import numpy as np

# A function's code and the offset of an instruction in it. The line is worked out only to be shown.
Site: TypeAlias = tuple[CodeType, int]

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (__file__, np.__file__))


@functools.lru_cache(maxsize=1024)
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def caller(depth: int = 0) -> Site:
    """The nearest frame outside this package and NumPy, or else the outermost. `depth` frames above
    the function that asks are known to be the package's."""
    frame = sys._getframe(depth + 1)
    while _is_library(frame.f_code.co_filename) and (outer := frame.f_back):
        frame = outer
    return frame.f_code, frame.f_lasti


def describe(site: Site) -> str:
    """As `file:line`."""
    code, offset = site
    return f"{code.co_filename}:{_line(code, offset)}"


@functools.lru_cache(maxsize=1024)
def _line(code: CodeType, offset: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, None) or code.co_firstlineno
