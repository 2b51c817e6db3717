import pytest

from tests.support.copies import copy


@pytest.fixture(params=["up", "down"])
def cp(request, remote):
    """Copies recursively between this machine and each kind of host, in each direction."""
    hosts = ("local", remote.name) if request.param == "up" else (remote.name, "local")

    def run(path, to, **params):
        return copy(remote.wire, (hosts[0], path), (hosts[1], to), recursive=True, **params)

    return run


def pytest_collection_modifyitems(items):
    """On `local`, down is the same as up."""

    def repeats(item):
        params = getattr(getattr(item, "callspec", None), "params", {})
        return (params.get("cp"), params.get("remote")) == ("down", "local")

    items[:] = [item for item in items if not repeats(item)]
