"""Rewrites the table of operators at the end of docs/onnx.md, from the importer's own tables."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "onnx.md"
HEADER = "| Family | Operators, each with the oldest opset that is read |\n|---|---|\n"


def current_page() -> str:
    rows = []
    sources = (ROOT / "assembler" / "onnx" / "operators").rglob("*.c")
    for source in sorted(sources, key=lambda path: path.stem):
        found = re.findall(r'\{"([\w.]+)",\s+(\d+),\s+\d+,\s+translate', source.read_text())
        listed = ", ".join(f"`{name}` {since}".removesuffix(" 0") for name, since in sorted(found))
        rows += [f"| {source.stem.replace('_', ' ')} | {listed} |\n"] if found else []
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page())
