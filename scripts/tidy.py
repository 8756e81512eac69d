#!/usr/bin/env python3
"""Runs clang-tidy on every C++ file of a finished build, skipping those that it has passed before.

A pass is remembered under a hash of the file, all that it includes, its flags and the checks.
The files of one target are checked as one, since nearly all the time goes into their headers.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorwire" / "tidy"
COMMAND = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]


@dataclass(frozen=True)
class Source:
    path: Path
    target: str
    flags: tuple[str, ...]
    passed: Path  # Exists if the file has passed as it is now.


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_includes(build: Path) -> dict[str, list[Path]]:
    """For each object file, all that the compiler read to make it."""
    includes: dict[str, list[Path]] = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        title, *paths = block.splitlines()
        includes[title.split(":")[0]] = [build / path.strip() for path in paths]
    return includes


def find_sources(build: Path) -> list[Source]:
    includes = read_includes(build)
    checks = output_of(COMMAND[0], "--version") + digest_of(ROOT / ".clang-tidy")
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.is_relative_to(build) or path in sources:
            continue
        words = shlex.split(entry["command"])
        output = words[words.index("-o") + 1]
        # Warnings and optimisations are GCC's business, and clang does not know all of them.
        flags = tuple(w for w in words[1 : words.index("-o")] if not w.startswith(("-W", "-f")))
        contents = sorted({digest_of(include) for include in includes[output]})
        key = checks + str(flags).replace(str(ROOT), "") + "".join(contents)
        passed = CACHE / hashlib.sha256(key.encode()).hexdigest()
        sources[path] = Source(path, output.split(".dir/")[0], flags, passed)
    return list(sources.values())


def check(sources: list[Source]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as together:
        together.writelines(f'#include "{source.path}"  // NOLINT\n' for source in sources)
        together.flush()
        command = [*COMMAND, together.name, "--", "-w", *sources[0].flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    for source in sources:
        source.passed.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    sources = find_sources(build)
    due: dict[str, list[Source]] = {}
    for source in sources:
        if not source.passed.exists():
            due.setdefault(source.target, []).append(source)
    print(f"clang-tidy: checking {sum(map(len, due.values()))} of {len(sources)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, due.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
