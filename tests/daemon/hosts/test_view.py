"""Carrying paths between the mount tables of a container and its parent."""

from hypothesis import given
from hypothesis import strategies as st

from farhand.daemon.hosts.view import MountTable, View

OUTER = MountTable(
    [("8:1", "/", "/", "ext4"), ("8:2", "/@srv", "/srv", "btrfs"), ("8:3", "/", "/srv/big", "xfs")]
)
INNER = MountTable(
    [
        ("8:1", "/var/lib/engine/7", "/", "ext4"),
        ("8:2", "/@srv/app", "/app", "btrfs"),
        ("8:3", "/data", "/data", "xfs"),
        ("8:1", "/etc/app.conf", "/conf", "ext4"),
        ("0:9", "/", "/app/cache", "tmpfs"),
    ]
)
VIEW = View(INNER, OUTER)
paths = st.lists(st.sampled_from(["app", "apple", "cache", "data", "x"]), max_size=4)


@given(paths.map(lambda names: "/" + "/".join(names)))
def test_a_path_that_goes_out_comes_back(path):
    outside, _ = VIEW.outside(path)
    assert len(outside) == (not f"{path}/".startswith("/app/cache/"))
    assert [list(VIEW.inside(each, parts=False)) for each in outside] == [[path]] * len(outside)


def test_what_lies_beneath_a_path_of_the_parent():
    assert set(VIEW.inside("/srv", parts=True)) == {"/app", "/data"}
    assert set(VIEW.inside("/etc", parts=True)) == {"/conf"}
    assert set(VIEW.inside("/var", parts=True)) == set()
    assert set(VIEW.inside("/srv/app/cache/x", parts=True)) == set()


def test_only_volumes_outlive_a_container():
    paths = "/etc/x", "/app/x", "/conf", "/app/cache/x"
    assert [path for path in paths if VIEW.outlives_container(path)] == ["/app/x", "/conf"]
