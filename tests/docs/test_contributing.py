"""The operator in docs/contributing.md builds into the command, and passes the page's own tests."""

import os
import re
import shlex
import subprocess
import sys

from command import BUILD, ROOT

TABLE = "ops/libops.a.p/meson-generated_.._table.c.o"
GUIDE = (ROOT / "docs" / "contributing.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def in_build(*words):
    return subprocess.check_output(words, cwd=BUILD, text=True)


def build_command(target):
    return shlex.split(in_build("ninja", "-t", "commands", "-s", target))


def compile_like_the_table(source):
    words = build_command(TABLE)
    flags = words[: words.index("-MD")]
    output = source.with_suffix(".o")
    in_build(*flags, "-Werror", "-c", source, "-o", output)
    return output


def test_the_operator_works(tmp_path):
    """Rebuilding would take minutes, so this links the new file, and a table that has its family,
    with the objects that are already built."""
    array = re.search(r"op_families \+= \['(\w+)'\]", block("meson"))[1] + "_ops"
    table = (BUILD / "ops" / "table.c").read_text().replace(" NULL}", f" {array}, NULL}}")
    (tmp_path / "operator.c").write_text(block("c") + table)
    library = tmp_path / "library.o"
    merge = build_command("api/tvmlite-merged.o")
    merge.remove("ops/libops.a")
    kept = [word for word in build_command("ops/libops.a") if word.endswith(".o") and word != TABLE]
    in_build(*merge[:-1], library, *kept, compile_like_the_table(tmp_path / "operator.c"))
    in_build("objcopy", "--localize-hidden", library)
    replacements = {"api/libtvmlite.a": library, "tvmlite": tmp_path / "tvmlite"}
    in_build(*(replacements.get(word, word) for word in build_command("tvmlite")))

    (tmp_path / "test_operator.py").write_text(block("python"))
    environment = {"TVMLITE": str(tmp_path / "tvmlite"), "PYTHONPATH": str(ROOT / "tests/support")}
    pytest = [sys.executable, "-m", "pytest", "-q", "test_operator.py"]
    subprocess.run(pytest, cwd=tmp_path, env={**os.environ, **environment}, check=True)
