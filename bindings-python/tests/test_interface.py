"""What the native module calls is stated in Rust and in Python, and the two must agree."""

import ast
import re
from pathlib import Path

from millpond import _callbacks

BINDING = Path(__file__).parents[1]
OF_PYTHONS_OWN = {"Lock", "acquire", "release", "start_new_thread", "set_result", "close"}


def test_the_native_module_calls_exactly_what_is_declared():
    called = re.findall(r'name!\(.*?"(\w+)"\)', (BINDING / "src/callbacks.rs").read_text())
    stub = ast.parse((BINDING / "python/millpond/_native.pyi").read_text())
    protocols = [it for it in stub.body if getattr(it, "name", "").endswith("Callbacks")]
    declared = {method.name for protocol in protocols for method in protocol.body}
    assert set(called) == declared | set(_callbacks.__all__) | OF_PYTHONS_OWN
