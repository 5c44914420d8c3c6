"""What runs in each runtime's own process."""

import importlib
import time
from typing import Any

from bench.packages.cases import CASES, Call

TURN_SECONDS = 0.2

_call: Call


def use_tvmlite() -> None:
    importlib.import_module("tvmlite.onnxruntime").install()


def start(title: str) -> list[Any]:
    global _call
    _call = CASES[title]()
    return _call()


def time_turn() -> float:
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < TURN_SECONDS:
        _call()
        count += 1
    return elapsed / count
