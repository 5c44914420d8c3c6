"""The folders depend on each other in one direction only."""

import re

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


def forbidden_includes(folder, text):
    """Includes start at the root, so a path through `..` could hide anything."""
    paths = re.findall(r'^\s*#\s*include\s*["<](.*)[">]', text, re.MULTILINE)
    forbidden = {*MAY_INCLUDE, "include", "tests", "bench"} - MAY_INCLUDE[folder] - {folder}
    return [path for path in paths if path.split("/")[0] in forbidden or ".." in path.split("/")]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    sources = [*(ROOT / folder).rglob("*.[ch]"), *(ROOT / folder).rglob("*.c.in")]
    assert sources
    for source in sources:
        assert not forbidden_includes(folder, source.read_text()), source


@pytest.mark.parametrize("path", ["ops/table.h", "../../ops/table.h", "include/tvmlite.h"])
def test_an_include_that_points_the_wrong_way_is_found(path):
    assert forbidden_includes("vm", f'#include "vm/op/op.h"\n#include "{path}"\n') == [path]
