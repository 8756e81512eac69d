#!/usr/bin/env python3
"""Runs clang-tidy on each target of a finished build, skipping those that it has passed before.

The presets compile the files of a target as one, and that is what is checked. A pass is remembered
under a hash of all that it includes, its flags and the checks.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorwire" / "tidy"
# Versions before 22 also search the system's headers, which takes several times as long.
TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
COMMAND = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: tuple[str, ...]
    passed: Path  # Exists if it has passed as it is now.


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


def find_units(build: Path) -> list[Unit]:
    includes = read_includes(build)
    checks = output_of(TIDY, "--version") + digest_of(ROOT / ".clang-tidy")
    units: dict[str, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.is_relative_to(build / "proto"):
            continue
        words = shlex.split(entry["command"])
        output = words[words.index("-o") + 1]
        # Warnings and optimisations are GCC's business, and clang does not know all of them.
        flags = tuple(w for w in words[1 : words.index("-o")] if not w.startswith(("-W", "-f")))
        contents = sorted({digest_of(include) for include in includes[output]})
        key = checks + str(flags).replace(str(ROOT), "") + "".join(contents)
        passed = CACHE / hashlib.sha256(key.encode()).hexdigest()
        # Of targets with the same sources, such as those for each instruction set, one will do.
        units.setdefault(digest_of(path), Unit(path, flags, passed))
    return list(units.values())


def check(unit: Unit) -> bool:
    command = [*COMMAND, str(unit.path), "--", "-w", *unit.flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    unit.passed.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    units = find_units(build)
    due = [unit for unit in units if not unit.passed.exists()]
    print(f"clang-tidy: checking {len(due)} of {len(units)} targets", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, due))
    return 0 if units and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
