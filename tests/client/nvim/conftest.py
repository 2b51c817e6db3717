import pytest

from tests.support.nvim import VERSIONS, Nvim


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def nvim(remote_sandbox, remote_hosts, version):
    """On the shared daemon and hosts. No test may leave a Lua error behind."""
    with Nvim(remote_sandbox, version) as nvim:
        yield nvim
        if nvim.process.poll() is None:
            assert "stack traceback" not in nvim.messages
