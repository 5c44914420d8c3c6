"""Takes a model out of its makers' wheel, which is not installed."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def extract(requirement: str, member: str, destination: Path) -> None:
    """The member is named without its folders."""
    with tempfile.TemporaryDirectory() as folder:
        options = "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        [wheel] = Path(folder).iterdir()
        with zipfile.ZipFile(wheel) as archive:
            [path] = (path for path in archive.namelist() if Path(path).name == member)
            destination.write_bytes(archive.read(path))
