from contextlib import suppress

import pytest
from apis import Tasks, Threads
from fakes import Factory

import millpond


@pytest.fixture(params=[Threads, Tasks], ids=["Pool", "AsyncPool"])
def api(request):
    api = request.param()
    yield api
    with suppress(millpond.ConfigError):
        api.call(api.singleton.close, timeout=0)
    api.stop()


@pytest.fixture
def factory():
    return Factory()
