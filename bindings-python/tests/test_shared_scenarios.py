from pathlib import Path

import pytest
from scenario_runner import Runner, scenarios_in

FILES = sorted((Path(__file__).parents[2] / "tests/scenarios").glob("*.txt"))
SCENARIOS = {title: steps for path in FILES for title, steps in scenarios_in(path).items()}
assert SCENARIOS


@pytest.mark.parametrize("title", SCENARIOS)
def test_scenario(api, title):
    runner = Runner(api)
    try:
        for step in SCENARIOS[title]:
            print(step)
            runner.play(step)
        runner.check_whole()
    finally:
        runner.mend()
