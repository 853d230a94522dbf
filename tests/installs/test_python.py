"""Installs the Python package in each way that users do, and runs it outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSION = re.search(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.M)[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
CHECK = """
import pathlib, sys
package = pathlib.Path(millpond.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all((package / name).exists() for name in ["py.typed", "_native.pyi"])
assert millpond.AsyncPool and millpond.dbapi
print(millpond.__version__)
"""

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd):
    # Dependencies are built once for all these installs, and without the cost of optimising.
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "python-installs")
    build = {"CARGO_TARGET_DIR": str(target.resolve()), "MATURIN_PEP517_ARGS": "--profile dev"}
    done = subprocess.run(command, cwd=cwd, env=os.environ | build, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def git_url(folder):
    """Of a repository of the working tree, so that what is not yet committed is tested too."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


def artefact(pattern):
    (path,) = ROOT.glob(f"dist/millpond-{VERSION}{pattern}")
    return path


@pytest.mark.parametrize(
    "source",
    [lambda _: artefact("-cp310-abi3-*.whl"), lambda _: artefact(".tar.gz"), git_url],
    ids=["wheel", "sdist", "git URL"],
)
def test_the_singleton_example_runs_after_installing(source, tmp_path):
    # An sdist's files carry a fixed date, so cargo would take an earlier build of them for current.
    run("cargo", "clean", "-p", "millpond", "-p", "millpond-sql", "-p", "millpond-python", cwd=ROOT)
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    install = ["--python", python, "install", "--no-cache-dir", source(tmp_path / "repository")]
    run(sys.executable, "-m", "pip", *install, cwd=tmp_path)
    assert run(python, "-I", "-c", EXAMPLE + CHECK, cwd=tmp_path).strip() == VERSION
