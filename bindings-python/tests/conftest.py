from contextlib import suppress

import pytest
from faces import Tasks, Threads
from fakes import Factory

import millpond


@pytest.fixture(params=[Threads, Tasks], ids=["Pool", "AsyncPool"])
def face(request):
    face = request.param()
    yield face
    with suppress(millpond.ConfigError):
        face.call(face.singleton.close, timeout=0)
    face.stop()


@pytest.fixture
def factory():
    return Factory()
