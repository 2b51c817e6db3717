import pytest

from tests.daemon.sh_host.hosts import SHELLS, Host


@pytest.fixture(params=["native", *SHELLS])
def host(request):
    """The native primitives too, which shows that the tests describe what they do."""
    with Host(request.param) as host:
        yield host


@pytest.fixture
def system(host):
    return host.connect()


@pytest.fixture
def work(host):
    return host.work
