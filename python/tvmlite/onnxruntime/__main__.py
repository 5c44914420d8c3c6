"""Runs a script or a module, in which `import onnxruntime` gives tvmlite's."""

import argparse
import os
import runpy
import sys

from tvmlite.onnxruntime._install import STAND_IN_FOLDER, install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tvmlite.onnxruntime", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("words", nargs=argparse.PARSER, metavar="SCRIPT")
    options = parser.parse_args()
    script = options.words[0]
    if not options.is_module and not os.path.exists(script):
        parser.error(f"there is no script {script}")
    # As typed, since the parser drops a `--`.
    sys.argv = sys.argv[sys.argv.index(script, 1) :]
    if not options.is_module and not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install()
    inherited = filter(None, [STAND_IN_FOLDER, os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(inherited)
    if options.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
