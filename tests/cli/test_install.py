"""What `meson install` gives a host, and the examples in docs/embedding.md built against it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from command import BUILD, ROOT, tvmlite

OPTIONS = {
    option["name"]: option["value"]
    for option in json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
}
SANITIZE = [] if OPTIONS["b_sanitize"] == "none" else [f"-fsanitize={OPTIONS['b_sanitize']}"]
COVERAGE = ["--coverage"] if OPTIONS["b_coverage"] else []
GUIDE = (ROOT / "docs" / "embedding.md").read_text()
LIBRARIES = ["tvmlite", "tvmlite-runtime"]


def shell(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    shell("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    return Path(f"{stage}{OPTIONS['prefix']}")


def build_host(prefix, source, library, compiler="cc", static=False):
    libraries = prefix / OPTIONS["libdir"]
    query = ["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs"]
    query += ["--static"] if static else []
    flags = shell(*query, libraries / "pkgconfig" / f"{library}.pc").split()
    flags = [f"-l:lib{library}.a" if static and flag == f"-l{library}" else flag for flag in flags]
    strict = ["-Wall", "-Wpedantic", "-Werror", *SANITIZE, *COVERAGE]
    shell(compiler, *strict, source, "-o", "host", *flags, f"-Wl,-rpath,{libraries}")


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_embedding_example_classifies_its_digit(prefix, library, static):
    digits = ROOT / "examples" / "digits"
    tvmlite("build", digits / "model.tir", "-w", digits / "weights.npz", "-o", "digits.tbc")
    build_host(prefix, ROOT / "examples" / "embed.c", library, static=static)
    assert shell("./host") == "It is a 3.\n"
    assert ("libtvmlite" in shell("readelf", "--dynamic", "host")) != static


def test_the_runtime_library_refuses_text(prefix):
    build_host(prefix, ROOT / "examples" / "embed.c", "tvmlite-runtime")
    done = subprocess.run(["./host", ROOT / "examples/digits/model.tir"], capture_output=True)
    assert done.returncode == 1 and b"tvmlite build" in done.stderr


@pytest.mark.parametrize(
    "program, output",
    re.findall(r"```c\n(.*?)```\s+```text\n(.*?)```", GUIDE, re.DOTALL),
    ids=lambda _: "",
)
def test_the_guides_programs(prefix, program, output):
    Path("guide.c").write_text(program)
    build_host(prefix, "guide.c", "tvmlite")
    assert shell("./host") == output


def test_the_header_is_also_cplusplus(prefix):
    Path("host.cc").write_text("#include <tvmlite.h>\nint main() { return !tl_version(); }\n")
    build_host(prefix, "host.cc", "tvmlite", compiler="g++")
    shell("./host")


@pytest.mark.parametrize("suffix", [".so.0", ".a"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_exports_are_the_headers_functions(prefix, library, suffix):
    path = prefix / OPTIONS["libdir"] / f"lib{library}{suffix}"
    scope = "--extern-only" if suffix == ".a" else "--dynamic"
    exported = set(re.findall(r"^\w+ \w (\S+)", shell("nm", scope, "--defined-only", path), re.M))
    header = (prefix / "include" / "tvmlite.h").read_text()
    declared = set(re.findall(r"\b(tl_\w+)\(", header))
    if library == "tvmlite-runtime":
        declared = {name for name in declared if not re.match("tl_(tensors|import)_", name)}
    assert {name for name in exported if not name.startswith("__odr_asan")} == declared


def test_the_library_never_ends_its_host(prefix):
    needed = shell("nm", "--undefined-only", prefix / OPTIONS["libdir"] / "libtvmlite.a").split()
    assert "malloc" in needed
    assert not {"abort", "exit", "__assert_fail", "signal", "sigaction", "longjmp"} & set(needed)


def test_the_command_and_its_manual_are_installed(prefix):
    assert shell(prefix / "bin" / "tvmlite", "--version").startswith("tvmlite ")
    assert (prefix / "share" / "man" / "man1" / "tvmlite.1").exists()


def test_a_project_can_use_tvmlite_as_a_subproject():
    Path("subprojects").mkdir()
    os.symlink(ROOT, "subprojects/tvmlite")
    Path("app.c").write_text("#include <tvmlite.h>\nint main(void) { return !tl_version(); }\n")
    Path("meson.build").write_text(re.search(r"```meson\n(.*?)```", GUIDE, re.DOTALL)[1])
    shell("meson", "setup", "out", "--wrap-mode=forcefallback")
    # Building the whole library again would take minutes, so this takes one file of each.
    shell("ninja", "-C", "out", "app.p/app.c.o", "subprojects/tvmlite/api/libapi_runtime.a")
    assert "libtvmlite.so" in shell("ninja", "-C", "out", "-t", "query", "app")
