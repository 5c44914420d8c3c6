"""Replaces itself with `tvmlite.onnxruntime`."""

import sys

from tvmlite.onnxruntime import install

del sys.modules[__name__]
install()
