"""Installing as a user would, from a copy of the working tree and with no network.

A fresh environment gets links to the dependencies that pyproject.toml declares, and to nothing
else, so an undeclared import fails here.
"""

import importlib.metadata
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.doctor import failures, parse
from tests.support.programs import BASE_PYTHON, CHECKOUT, program
from tests.support.sandbox import Sandbox
from tests.support.systemd import UserManager

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
ROOTS = ("protocol", "daemon", "client")


def link_distributions(requirements, directory, extras=()):
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        distribution = importlib.metadata.distribution(requirement.name)
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (directory / name).exists():
                (directory / name).symlink_to(distribution.locate_file(name))
        link_distributions(distribution.requires or (), directory, requirement.extras)


def pip(sandbox, python, *args):
    builder = sandbox.new_directory("builder")
    link_distributions(PROJECT["build-system"]["requires"], builder)
    offline = "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    command = sys.executable, "-m", "pip", "--python", python, *args, *offline
    env = {"PYTHONPATH": builder, "PIP_CONFIG_FILE": "/dev/null"}
    sandbox.execute(*command, env=env, check=True, timeout=240)


@pytest.fixture(scope="module")
def repository(shared_sandbox):
    def git(directory, *args):
        return shared_sandbox.execute(program("git"), *args, cwd=directory, check=True).stdout

    copy = shared_sandbox.new_directory("repository")
    git(copy, "init")
    # Through the new repository, since the checkout need not be one.
    listing = "ls-files", "-z", "--others", "--exclude-standard"
    names = git(CHECKOUT, f"--git-dir={copy}/.git", "--work-tree=.", *listing)
    for name in names.decode().split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    git(copy, "add", ".")
    git(copy, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy")
    return copy


@pytest.fixture(scope="module")
def wheel(shared_sandbox, repository):
    """Built from the source archive, which must therefore hold all that it needs."""
    out = shared_sandbox.new_directory("dist")
    build = sys.executable, "-m", "hatchling", "build", "--target=sdist", f"--directory={out}"
    shared_sandbox.execute(*build, cwd=repository, check=True)
    pip(shared_sandbox, sys.executable, "wheel", "--no-deps", f"-w{out}", *out.glob("*.tar.gz"))
    return next(out.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, wheel):
    """The path of `farhand` in a fresh environment."""
    with Sandbox() as place:
        venv = place.root / "venv"
        place.execute(BASE_PYTHON, "-m", "venv", "--without-pip", venv, check=True)
        link_distributions(PROJECT["project"]["dependencies"], next(venv.glob("lib/*/site-*")))
        source = wheel if request.param == "wheel" else f"git+{repository.as_uri()}"
        pip(place, venv / "bin/python", "install", source)
        yield venv / "bin/farhand"


def test_the_wheel_holds_every_file_of_the_package(repository, wheel):
    expected = {
        str(path.relative_to(repository / root))
        for root in ROOTS
        for path in (repository / root / "farhand").rglob("*")
        if path.is_file()
    }
    expected |= {f"farhand/client/setup/units/farhand.{kind}" for kind in ("socket", "service")}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected
    assert {".py", ".sh", ".js", ".lua", ".typed"} <= {Path(name).suffix for name in held}
    assert "farhand/__init__.py" not in held


def test_an_installation_does_the_main_job(sandbox, installed):
    home = sandbox.add_host("web1").home
    sandbox.add_host("router", busybox=True)
    (nginx := sandbox.new_directory("nginx")).joinpath("nginx.conf").write_text(
        "# one\n# two\nuser www;\nworker_processes 4;\npid /run/nginx.pid;\n"
    )
    (home / "app").mkdir()
    (home / "app/config.py").write_text("DEBUG = True\n")
    (home / "Makefile").write_text("test:\n\t@cat app/config.py\n")
    program("make")
    assert sandbox.daemon_pid() is None

    def farhand(*args):
        path = f"{installed.parent}:{sandbox.env['PATH'].partition(':')[2]}"
        return sandbox.execute(installed, *args, env={"PATH": path}, check=True).stdout.decode()

    found = farhand("grep", "-C", "2", "worker_processes", f"web1:{nginx}")
    assert "4:worker_processes 4;" in found and "# two" in found and "# one" not in found
    diff = farhand("edit", "web1:app/config.py", "--old", "DEBUG = True", "--new", "DEBUG = False")
    assert "-DEBUG = True\n+DEBUG = False\n" in diff
    assert farhand("bash", "-H", "web1", "make test") == "DEBUG = False\n"

    assert farhand("bash", "-H", "router", "echo over sh") == "over sh\n"
    assert "doctor" in farhand("--help")
    assert sandbox.processes()[sandbox.daemon_pid()].startswith(str(installed.parent))


@pytest.mark.root
def test_an_installation_sets_up_its_own_service(sandbox, installed):
    manager = sandbox.own(UserManager(sandbox))
    manager.execute(installed, "setup", "systemd")
    assert f"path={installed} " in manager.show("ExecStart")
    checks = parse(manager.execute(installed, "doctor", "--json", "--write", check=False))
    assert failures(checks) == []
    assert "farhand.service is active" in checks["service"]["detail"]
