"""The folders depend on each other in one direction only."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest
from command import ROOT

MAY_INCLUDE = {
    "vm": set(),
    "kernels": {"vm"},
    "ops": {"vm", "kernels"},
    "formats": {"vm"},
    "assembler": {"vm", "formats"},
    "api": {"vm", "ops", "formats", "assembler", "include"},
    "cli": {"include"},
    "python": {"include"},
}


LIBRARY = [folder for folder in MAY_INCLUDE if folder not in ("cli", "python")]

# The C library's computing parts, the compiler's headers, and our dependencies'.
PORTABLE_HEADERS = {
    "ctype.h", "errno.h", "fenv.h", "float.h", "inttypes.h", "limits.h", "locale.h", "math.h",
    "stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h", "stdint.h", "stdio.h",
    "stdlib.h", "string.h", "strings.h", "tgmath.h", "wchar.h", "wctype.h",
    "arm_neon.h", "cpuid.h", "emmintrin.h", "immintrin.h", "xmmintrin.h",
    "sanitizer/asan_interface.h",
    "cJSON.h", "dlpack/dlpack.h", "ffi.h", "pb.h", "pb_decode.h", "sleef.h", "xxhash.h", "zip.h",
}  # fmt: skip


def sources_in(folder):
    """Each file's text, by its path from the root."""
    sources = [*(ROOT / folder).rglob("*.[ch]"), *(ROOT / folder).rglob("*.c.in")]
    assert sources
    return {source.relative_to(ROOT): source.read_text() for source in sources}


def includes(text):
    return re.findall(r'^\s*#\s*include\s*["<](.*)[">]', text, re.MULTILINE)


def forbidden_includes(folder, text):
    """Includes start at the root, so a path through `..` could hide anything."""
    paths = includes(text)
    forbidden = {*MAY_INCLUDE, "include", "tests", "bench"} - MAY_INCLUDE[folder] - {folder}
    return [path for path in paths if path.split("/")[0] in forbidden or ".." in path.split("/")]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    for source, text in sources_in(folder).items():
        assert not forbidden_includes(folder, text), source


@pytest.mark.parametrize("path", ["ops/table.h", "../../ops/table.h", "include/tvmlite.h"])
def test_an_include_that_points_the_wrong_way_is_found(path):
    assert forbidden_includes("vm", f'#include "vm/op/op.h"\n#include "{path}"\n') == [path]


def reaches_past_buffers(text):
    """Kernels compute on plain buffers, and know no operator, bytecode or graph."""
    allowed = ("vm/core/", "vm/value/")
    return [
        path for path in includes(text) if path.startswith("vm/") and not path.startswith(allowed)
    ]


def test_kernels_know_no_operator_or_graph():
    for source, text in sources_in("kernels").items():
        assert not reaches_past_buffers(text), source


@pytest.mark.parametrize("path", ["vm/op/op.h", "vm/plan/graph.h"])
def test_a_kernel_that_knows_one_is_found(path):
    assert reaches_past_buffers(f'#include "vm/core/context.h"\n#include "{path}"\n') == [path]


def system_headers(text):
    ours = (*MAY_INCLUDE, "include")
    outside = [path for path in includes(text) if path.split("/")[0] not in ours]
    return [path for path in outside if path not in PORTABLE_HEADERS]


@pytest.mark.parametrize("folder", LIBRARY)
def test_only_the_system_layer_includes_system_headers(folder):
    for source, text in sources_in(folder).items():
        assert source.parent == Path("vm/system") or not system_headers(text), source


def test_a_system_header_is_found():
    text = '#include <math.h>\n#include <unistd.h>\n#include "sys/mman.h"\n#include "vm/op/op.h"'
    assert system_headers(text) == ["unistd.h", "sys/mman.h"]


def subfolder_includes(sources):
    """Pairs of subfolders that have one parent. Each stands for everything beneath it."""
    for source, text in sources.items():
        for header in map(Path, includes(text)):
            for depth, (a, b) in enumerate(zip(source.parent.parts, header.parent.parts), 1):
                if a != b:
                    yield "/".join(source.parts[:depth]), "/".join(header.parts[:depth])
                    break


def find_cycle(pairs):
    uses = defaultdict(set)
    for user, used in pairs:
        uses[user].add(used)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_subfolders_form_no_cycle(folder):
    assert find_cycle(subfolder_includes(sources_in(folder))) is None


def test_a_cycle_through_a_deeper_folder_is_found():
    sources = {
        Path("vm/a/inner/x.c"): '#include "vm/b/y.h"',
        Path("vm/b/y.c"): '#include "vm/c/z.h"',
        Path("vm/c/z.c"): '#include "vm/a/w.h"',
    }
    assert set(find_cycle(subfolder_includes(sources))) == {"vm/a", "vm/b", "vm/c"}
    del sources[Path("vm/c/z.c")]
    assert find_cycle(subfolder_includes(sources)) is None
