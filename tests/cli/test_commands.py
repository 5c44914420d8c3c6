"""The commands, their options and their exit statuses."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from command import EXIT_INPUT, EXIT_REFUSED, EXIT_RUNTIME, EXIT_USAGE, ROOT, TVMLITE, tvmlite
from outcomes import ENDLESS_LOOP, error_of, identity, output_of

COUNT_DOWN = "def @main(%n: int32) -> int32 { if (%n == 0) { 0 } else { @main(%n - 1) + 1 } }"


@pytest.mark.parametrize(
    "words, cause",
    [
        (["walk"], "no command 'walk'"),
        (["model.tir"], "tvmlite run model.tir"),
        (["run"], "expected a program"),
        (["run", "a.tir", "b.tir"], "'b.tir'"),
        (["run", "a.tir", "-i", "x=[1,", "2]"], "in quotes"),
        (["run", "-", "--quick"], "no option --quick"),
        (["run", "-", "-z"], "no option -z"),
        (["run", "-", "-i"], "expected INPUT after --input"),
        (["run", "-", "--threads", "two"], "'two'"),
        (["run", "-", "--threads", "0"], "from 1 to 256"),
        (["run", "-", "--timeout", "-1"], "timeout"),
        (["run", "-", "--fill", "twos"], "'twos'"),
        (["run", "-", "--top", "0"], "--top"),
        (["run", "-", "--labels", "names"], "--top"),
        (["check", "-", "-i", "x=1"], "check does not take --input"),
        (["build", "-"], "-o FILE.tbc"),
        (["build", "-", "-o", "model.tir"], ".tbc"),
        (["ops", "nn.conv9d"], "nn.conv9d"),
        (["\x1b[2J"], "'?[2J'"),
    ],
)
def test_wrong_usage(words, cause):
    done = tvmlite(*words)
    assert (done.returncode, done.stdout) == (EXIT_USAGE, "")
    assert cause in done.stderr


def test_the_help_is_all_in_the_manuals():
    commands = re.findall(r"^  (\w+)  +[A-Z]", tvmlite("--help").stdout, re.MULTILINE)
    assert {"run", "check", "build", "dis", "bench"} <= set(commands)
    page = (ROOT / "docs" / "command.md").read_text() + (ROOT / "docs" / "limits.md").read_text()
    manual = (ROOT / "cli" / "tvmlite.1").read_text().replace("\\-", "-")
    for command in commands:
        text = tvmlite(command, "--help").stdout
        assert f"examples:\n  tvmlite {command}" in text
        for word in [f"tvmlite {command}", *re.findall(r"--[\w-]+", text)]:
            assert word in page and word in manual


def test_help_takes_a_command():
    assert tvmlite("help", "run").stdout == tvmlite("run", "--help").stdout


def test_the_version_is_the_projects():
    version = re.search(r"\bversion: '(.*)'", (ROOT / "meson.build").read_text())[1]
    assert tvmlite("--version").stdout == f"tvmlite {version}\n"
    assert re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version


def test_programs_that_cannot_be_run():
    assert tvmlite("run", "absent.tir").returncode == EXIT_INPUT
    assert tvmlite("run", ".").returncode == EXIT_INPUT
    Path("damaged.tbc").write_text("def @main() { 1 }")
    assert tvmlite("run", "damaged.tbc").returncode == EXIT_REFUSED
    assert "<stdin>:1:" in error_of(EXIT_REFUSED, "def @main( {")
    assert "@other" in error_of(EXIT_REFUSED, "def @other() { 1 }")


def test_check_prints_each_signature():
    program = "def @half(%x: float32) { %x / 2f }\ndef @main(%y: Tensor[(n), int8]) { (%y,) }"
    assert output_of(program, command="check").splitlines() == [
        "def @half(%x: float32) -> float32",
        "def @main(%y: Tensor[(n), int8]) -> (Tensor[(n), int8],)",
    ]


def test_bytecode_lists_like_its_source():
    listing = output_of(COUNT_DOWN, command="dis")
    assert "subtract" in listing
    output_of(COUNT_DOWN, "-o", "count.tbc", command="build")
    assert tvmlite("dis", "count.tbc").stdout == listing + "\n"
    piped = Path("count.tbc").read_bytes()
    assert subprocess.check_output([TVMLITE, "run", "-", "-i", "n=3"], input=piped) == b"3\n"


def test_the_plan_shows_fusion_and_folded_weights():
    program = "def @main(%x: Tensor[(999), float32], %w: float32) { exp(%x) * sqrt(%w) }"

    def steps(*flags):
        listing = output_of(program, "--plan", *flags, command="dis")
        assert listing.startswith("def @main\n") and "Tensor[(999), float32]" in listing
        names = re.findall(r"^ +\d+  (\S+)", listing, re.MULTILINE)
        return [name for name in names if name not in ("guard", "reserve")]

    assert steps("-O0") == ["exp", "sqrt", "multiply", "return"]
    assert steps("-w", "w=4") == ["exp+multiply", "return"]


def test_a_plan_lists_every_function_that_it_reaches():
    listing = output_of(COUNT_DOWN, "--plan", "-O0", command="dis")
    assert len(re.findall(r"^def @", listing, re.MULTILINE)) == COUNT_DOWN.count("def @")
    assert re.search(r"^ +\d+  branch to \d+  r\d+$", listing, re.MULTILINE)


def test_bench_reports_ordered_statistics():
    report = json.loads(output_of(COUNT_DOWN, "-in=9", "--json", "--threads=1", command="bench"))
    assert report["threads"] == 1 and report["calls"] >= 5
    assert 0 < report["min_seconds"] <= report["median_seconds"] <= report["p90_seconds"]
    assert re.search(r"^median +[\d.]+ .?s$", output_of(COUNT_DOWN, "-in=9", command="bench"), re.M)


def test_every_listed_operator_has_help():
    names = [line.split()[0] for line in tvmlite("ops").stdout.splitlines()]
    assert "divide" in names
    assert re.findall(r"^`([\w.]+)\(", tvmlite("ops", *names).stdout, re.MULTILINE) == names


@pytest.mark.parametrize(
    "status, program, words, cause",
    [
        (EXIT_RUNTIME, ENDLESS_LOOP, ["--timeout", "0.01"], "0.01 seconds"),
        (EXIT_RUNTIME, ENDLESS_LOOP, ["--max-instructions", "1e4"], "10000"),
        (EXIT_RUNTIME, COUNT_DOWN, ["--max-call-depth", "50", "-in=99"], "50"),
        (EXIT_RUNTIME, identity("Tensor[(999999), int32]"), ["--max-memory", "1.5M"], "1572864"),
        (EXIT_RUNTIME, identity("Tensor[(9999999, 9999999), int32]"), [], "memory limit"),
        (EXIT_REFUSED, identity("(((((int8,),),),),)"), ["--max-nesting", "3"], "limit of 3"),
        (EXIT_REFUSED, identity("Tensor[(1, 1), int8]"), ["--max-rank", "1"], "limit is 1"),
    ],
)
def test_limits_give_their_values(status, program, words, cause):
    assert cause in error_of(status, program, "--fill", "ones", *words)
