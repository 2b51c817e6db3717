import pytest

from tests.applications.agents.drivers import DRIVERS
from tests.support.isolation import add_project

FILES = {
    "AGENTS.md": "Always run check.py before you finish.\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "check.py": "from calc import add\n\nassert add(2, 3) == 5, 'add is wrong'\nprint('passed')\n",
}


@pytest.fixture(params=DRIVERS)
def agent(request, sandbox):
    return DRIVERS[request.param](sandbox)


@pytest.fixture
def project(sandbox):
    """A repository with a bug, in a directory whose name an agent's config would expand."""
    project = add_project(sandbox, path="/srv/my ${HOME} {env:HOME} app")
    for name, text in FILES.items():
        (project.files / name).write_text(text)
    commit = "git -c user.name=me -c user.email=me@localhost commit -qm 'Add a calculator'"
    script = f'cd "$0" && git init -qb trunk && git add . && {commit}'
    project.host.namespace.run("sh", "-c", script, project.path)
    return project
