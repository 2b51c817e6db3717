import pytest

from tests.support.programs import program
from tests.worker.search.hosts import Host, busybox_system


@pytest.fixture(scope="package")
def hosts(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    debian = {"rg": program("rg")}
    with busybox_system(tmp_path_factory.mktemp("busybox")) as shell:
        yield {
            "python": Host(home),
            "debian": Host(home, **debian),
            "current": Host(home, rg=program("rg-current")),
            "sh": Host(home, shell),
            "sh-debian": Host(home, shell, **debian),
        }


@pytest.fixture(params=["python", "debian", "current", "sh", "sh-debian"])
def host(request, hosts):
    return hosts[request.param]


@pytest.fixture(params=["python", "debian", "current"])
def native_host(request, hosts):
    return hosts[request.param]
