"""A wheel's `tvmlite` command. It is outside the package, so that it need not import NumPy."""

import os
import sys


def main() -> None:
    package = os.path.join(os.path.dirname(__file__), "tvmlite")
    # The command's libraries are found from its folder, which the loader cannot tell without /proc.
    os.environ["LD_ORIGIN_PATH"] = package
    os.execv(os.path.join(package, "_command"), sys.argv)
