"""Writes the headers of coefficients in kernels/ops. With --check, only compares them."""

import argparse
import sys
from pathlib import Path

import erfinv
import exp2
import header
import i0e
import logaddexp2
import rsqrt
import special

_FOLDER = Path(__file__).resolve().parents[2] / "kernels" / "ops"
# Several headers, so that NVRTC parses only those that a program needs.
_HEADERS = {
    "coefficients": [rsqrt.section, exp2.section, erfinv.section, i0e.section, logaddexp2.section],
    "special_coefficients": [special.section],
    "bessel_k_coefficients": [special.bessel_k_section],
    "i0e_log_slope_coefficients": [special.i0e_log_slope_section],
    "gamma_coefficients": [special.gamma_section],
}


def main() -> None:
    """Runs every fit and search."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    parser.add_argument("--only", choices=list(_HEADERS), help="leave the other headers alone")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else _HEADERS:
        path = _FOLDER / f"{name}.h"
        text = header.render(name, [section() for section in _HEADERS[name]])
        if not arguments.check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} differs from what the generator writes")


if __name__ == "__main__":
    main()
