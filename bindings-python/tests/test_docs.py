import re
from pathlib import Path

import pytest
from fakes import run_program

ROOT = Path(__file__).parents[2]
# The examples on these pages need servers, and run with the database tests.
ELSEWHERE = {"databases.md", "migrating.md"}
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if page.name not in ELSEWHERE
]
EXAMPLES = {
    f"{page.name}-{number}": source
    for page in sorted(PAGES)
    for number, source in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S), 1)
}
assert EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name, tmp_path):
    run_program(EXAMPLES[name], cwd=tmp_path)


def test_the_demo_serves_every_request():
    said = run_program((ROOT / "examples/python/demo.py").read_text())
    assert "4000 requests served" in said
    assert re.search(r"with millpond .* [1-4] connections created", said)
