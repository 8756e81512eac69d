"""Writes kernels/ops/coefficients.h. With --check, only reports whether it is up to date."""

import argparse
import sys
from pathlib import Path

import erfinv
import exp2
import header
import i0e
import logaddexp2
import rsqrt

_OUTPUT = Path(__file__).resolve().parents[2] / "kernels" / "ops" / "coefficients.h"


def main() -> None:
    """Runs every fit and search."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    check = parser.parse_args().check
    sections = [rsqrt.section, exp2.section, erfinv.section, i0e.section, logaddexp2.section]
    text = header.render([section() for section in sections])
    if not check:
        _OUTPUT.write_text(text, encoding="utf-8")
    elif _OUTPUT.read_text(encoding="utf-8") != text:
        sys.exit(f"{_OUTPUT} differs from what the generator writes")


if __name__ == "__main__":
    main()
