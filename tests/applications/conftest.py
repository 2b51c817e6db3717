import pytest

from tests.support.isolation import isolated_sandbox


@pytest.fixture
def sandbox():
    with isolated_sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def shared_sandbox():
    with isolated_sandbox() as sandbox:
        yield sandbox
