"""Looking for a project's root."""

from tests.support.policy import plant, rule, set_policy


def found(wire, root, path, *names):
    rows = wire.call("upward", path=root / path, names=names)["found"]
    return [
        (f"{row['directory']}/{row['name']}".removeprefix(f"{root}/"), row["type"]) for row in rows
    ]


def test_finds_names_and_patterns_nearest_first(remote):
    plant(remote.dir, {".marker/x": "", "a b/one.marked": "", "a b/.marker": "", "c/.marker": ""})
    assert found(remote.wire, remote.dir, "a b/not/yet", ".marker", "*.marked", ".marker/x") == [
        ("a b/.marker", "file"),
        ("a b/one.marked", "file"),
        (".marker", "directory"),
        (".marker/x", "file"),
    ]


def test_gives_the_real_path_of_a_file_that_does_not_exist_yet(remote):
    (remote.dir / "link").symlink_to(plant(remote.dir / "real", {"other": ""}))
    assert remote.wire.call("upward", path="link/new")["real_path"] == f"{remote.dir}/real/new"


def test_leaves_out_what_the_policy_hides(sandbox):
    root = plant(sandbox.new_directory(), {"a/open.marked": "", "shut.marked": "", "keys/k": ""})
    set_policy(sandbox, rule("deny", root / "shut.marked"), rule("deny", root / "keys"))
    names = "*.marked", "shut.marked", "../keys/k", f"{root}/keys/k"
    assert found(sandbox.connect(), root, "a", *names) == [("a/open.marked", "file")]
