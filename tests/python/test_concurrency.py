"""Calls from Python alongside threads, signals and forks."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from outcomes import ENDLESS_LOOP

import tvmlite

PRODUCT = """def @main(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) {
  nn.dense(%x, %w)
}"""
# One operator that would take minutes.
LONG_KERNEL = """def @main(%n: int32) {
  %x = full(%n, shape=[1, 1, 3000, 3000], dtype="float64");
  nn.conv2d(%x, full(%n, shape=[1, 1, 1000, 1000], dtype="float64"))
}"""


@pytest.fixture
def product():
    return tvmlite.compile(PRODUCT, weights={"w": np.ones((256, 256))}, threads=2)


def is_right(product, seed):
    return (product(np.full((seed % 50 + 1, 256), seed, np.float32)) == 256 * seed).all()


@pytest.fixture
def on_timer():
    """Calls a handler after every 10 ms of processor time."""

    def start(handler):
        signal.signal(signal.SIGVTALRM, lambda *_: handler())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)

    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, signal.SIG_IGN)


def test_threads_share_a_module(product):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda seed: is_right(product, seed), range(200)))


def test_python_runs_while_another_thread_is_in_a_call():
    flag = np.zeros(2, np.int32)
    module = tvmlite.compile(
        """def @main(%flag: Tensor[(2), int32]) -> int32 {
          if (sum(%flag) == 0) { @main(%flag) } else { 1 }
        }""",
        timeout=60,
    )
    threading.Timer(0.05, flag.fill, [1]).start()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(module, flag).result() == 1


def test_a_module_works_after_a_fork(product):
    assert is_right(product, 49)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not is_right(product, 99))
    )
    child.start()
    child.join()
    assert child.exitcode == 0 and is_right(product, 49)


@pytest.mark.parametrize("program", [ENDLESS_LOOP, LONG_KERNEL], ids=["loop", "kernel"])
def test_ctrl_c_raises_keyboard_interrupt(program):
    script = """if True:
        import os, signal, sys, threading, tvmlite
        signal.signal(signal.SIGINT, signal.default_int_handler)
        module = tvmlite.compile(sys.argv[1] + "def @next(%n: int32) { %n + 1 }", threads=2)
        try:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            module(1)
        except KeyboardInterrupt:
            print(module["next"](1), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    done = subprocess.run([sys.executable, "-c", script, program], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"2 True\n", b"")


def test_a_call_goes_on_until_a_handler_raises(on_timer):
    module = tvmlite.compile(ENDLESS_LOOP, timeout=60)
    answers = []

    def handler():
        answers.append(module(-1))
        if len(answers) == 3:
            raise LookupError

    with pytest.raises(LookupError):
        on_timer(handler)
        module(0)
    assert answers[:3] == [-1] * 3


def test_a_handler_may_drop_the_module_that_is_running(on_timer):
    modules = [tvmlite.compile(ENDLESS_LOOP, timeout=0.2)]
    with pytest.raises(tvmlite.LimitError):
        on_timer(lambda: modules and (modules.clear(), gc.collect()))
        modules[0](0)
    assert not modules


DRAW = """def @main(%n: int32) -> Tensor[(4), float64] {
  if (%n == 0) { random([4]) } else { @main(%n - 1) }
}"""


def test_a_seed_repeats_a_series_of_calls():
    modules = [tvmlite.compile(DRAW, seed=seed) for seed in (3, 3, 4, None, None)]
    first, again, *others = ([module(0), module(0)] for module in modules)
    assert np.array_equal(first, again) and len(np.unique([first, *others])) == 32


@pytest.mark.parametrize("program", [DRAW, DRAW.replace("[4]", "[4], seed=1")])
def test_calls_that_overlap_draw_different_numbers(program):
    module = tvmlite.compile(program, seed=3)
    with ThreadPoolExecutor(4) as pool:
        assert len(np.unique(list(pool.map(module, [1000000] * 8)))) == 32


def test_a_forked_child_draws_its_own_numbers():
    module = tvmlite.compile(DRAW)
    module(0)
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=lambda: queue.put(module(0)))
    child.start()
    child.join()
    assert len(np.unique([queue.get(), module(0)])) == 8


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


@pytest.mark.parametrize("later_size", [1, 20_000])
def test_memory_returns_to_the_system_after_a_burst_of_large_calls(later_size):
    module = tvmlite.compile(
        'def @main(%n: int32) { max(cumsum(dyn.ones(stack((%n,)), dtype="int32"))) }', threads=1
    )
    before = resident_megabytes()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(module, [10**7] * 3)) == [10**7] * 3
    growth = resident_megabytes() - before
    assert growth > 60
    for _ in range(1000):
        module(later_size)
    # AddressSanitizer keeps an eighth, for its record of what was freed.
    assert resident_megabytes() < before + growth / 4
