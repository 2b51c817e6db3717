"""What the guard asks of a host, and how it copes with odd ones."""

import os
import random
from collections import Counter
from pathlib import Path

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import locate
from farhand.worker.policy.links import LinkResolver
from farhand.worker.search.policy_filter import PolicyFilter
from farhand.worker.system.native import NativeSystem
from tests.support.policy import plant
from tests.support.worker import make_call


class Distant:
    """Counts the primitives that are used, each of which is a round trip over sh."""

    native = False

    def __init__(self):
        self._system, self.uses = NativeSystem(), Counter()

    def __getattr__(self, name):
        if callable(value := getattr(self._system, name)):
            self.uses[name] += 1
        return value


def deny(*paths):
    return [(str(path), "deny", "rule", False) for path in paths]


@pytest.mark.parametrize("hard_linked", [False, True])
def test_round_trips_do_not_grow_with_rules_or_rows(tmp_path, hard_linked):
    def round_trips(count):
        names = [str(number) for number in range(count)]
        files = {f"{directory}/{name}": "" for directory in ("open", "keys") for name in names}
        root = plant(tmp_path / str(count), files | {"link": Path(".")})
        if hard_linked:
            os.link(root / "keys/0", root / "twin")
        system = Distant()
        call = make_call(root, system=system, rules=deny(*(root / "link/keys" / n for n in names)))
        policy = PolicyFilter(call, locate(call, "link/open"))
        assert all(map(policy.allows, names))
        return system.uses.total()

    assert round_trips(100) == round_trips(3)


def test_a_host_that_cannot_be_examined_refuses(tmp_path):
    class Blind(NativeSystem):
        def stat_each(self, paths):
            return [None] * len(paths)

    with pytest.raises(OSError, match="cannot be checked"):
        locate(make_call(tmp_path, system=Blind(), rules=deny("/elsewhere")), "file")


def test_another_case_is_denied_only_where_the_filesystem_ignores_case(tmp_path):
    class Folding(NativeSystem):
        def stat(self, path, *, follow=True):
            return super().stat(path.replace("VAULT", "vault"), follow=follow)

    rules = deny(plant(tmp_path, {"vault/key": "", "VAULT/key": ""}) / "vault")
    assert locate(make_call(tmp_path, rules=rules), "VAULT/key").real.endswith("VAULT/key")
    with pytest.raises(FarhandError, match="is denied"):
        locate(make_call(tmp_path, system=Folding(), rules=rules), "VAULT/key")


def test_tracing_ends_where_the_kernel_does(tmp_path):
    draw, compared = random.Random(5), 0

    def path():
        return "/".join(draw.choices(["a", "b", "l", "m", "..", ".", ""], k=draw.randint(1, 4)))

    for number in range(40):
        root = plant(tmp_path / str(number), {"a/a/b": "", "a/b/a": "", "b/a": ""})
        for name in ("l", "m", "a/l", "a/m", "b/l"):
            os.symlink(f"{draw.choice([os.curdir, root])}/{path()}", root / name)
        for resolved in LinkResolver(NativeSystem()).resolve(
            [f"{root}/{path()}" for _ in range(40)]
        ):
            if os.path.exists(resolved.path):
                assert resolved.real == os.path.realpath(resolved.path)
                compared += 1
    assert compared > 400
