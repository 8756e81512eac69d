#!/usr/bin/env python3
"""Runs clang-tidy on every C++ file of a finished build, skipping those that it has passed before.

A pass is remembered under a hash of the file, all that it includes, its flags and the checks.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorwire" / "tidy"
# The build's flags are GCC's.
COMMAND = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-error", "--extra-arg=-w"]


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


def find_work(build: Path) -> dict[Path, Path]:
    """For each source file, the file whose existence says that it has passed."""
    includes = read_includes(build)
    checks = output_of(COMMAND[0], "--version") + digest_of(ROOT / ".clang-tidy") + str(COMMAND)
    work: dict[Path, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(build) or source in work:
            continue
        words = entry["command"].split()
        contents = sorted({digest_of(path) for path in includes[words[words.index("-o") + 1]]})
        key = checks + entry["command"].replace(str(ROOT), "") + "".join(contents)
        work[source] = CACHE / hashlib.sha256(key.encode()).hexdigest()
    return work


def check(source: Path, passed: Path, build: Path) -> bool:
    done = subprocess.run(
        [*COMMAND, "-p", build, source], capture_output=True, text=True, check=False
    )
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    work = find_work(build)
    due = {source: passed for source, passed in work.items() if not passed.exists()}
    print(f"clang-tidy: checking {len(due)} of {len(work)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, due[source], build), due))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
