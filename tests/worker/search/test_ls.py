import os

import pytest

from tests.worker.search.hosts import plant


def names(result):
    return [entry["name"] for entry in result["entries"]]


def test_names_sort_as_in_a_dictionary(host, tmp_path):
    words = "_u -d .git .h A a a_b a-b a.b ab B e é ez f Z1 z10 z2"
    expected = [*words.split(), "\udcff"]
    assert names(host.ls(plant(tmp_path, dict.fromkeys(expected, "")))) == expected


def test_each_kind_of_entry(host, tmp_path):
    plant(tmp_path, {"dir/": "", "file": "12345"})
    (tmp_path / "file").chmod(0o640)
    os.utime(tmp_path / "file", (1000, 1000))
    os.mkfifo(tmp_path / "pipe")
    for name, target in {"dangling": "gone\n", "link": "dir", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    entries = {entry.pop("name"): entry for entry in host.ls(tmp_path)["entries"]}
    assert entries["file"] == {"type": "file", "size": 5, "mtime": 1000, "mode": 0o640}
    assert {n: (e["type"], e.get("target"), e.get("target_type")) for n, e in entries.items()} == {
        "dangling": ("symlink", "gone\n", None),
        "dir": ("directory", None, None),
        "file": ("file", None, None),
        "link": ("symlink", "dir", "directory"),
        "loop": ("symlink", "loop", None),
        "pipe": ("other", None, None),
    }


def test_the_limit_applies_after_sorting_and_not_to_a_stream(hosts, tmp_path):
    expected = [f"{number:04}" for number in range(1200)]
    host = hosts["python"]
    result = host.ls(plant(tmp_path, dict.fromkeys(expected, "")))
    assert (names(result), result["truncated_by"]) == (expected[:500], "limit")
    assert not host.ls(tmp_path, limit=1200)["truncated"]
    emitted = []
    assert host.ls(tmp_path, stream=True, emitted=emitted)["entries"] == []
    assert [name for part in emitted for name in names(part)] == expected


def test_the_path_must_be_a_directory(host, tmp_path):
    with pytest.raises(NotADirectoryError):
        host.ls(plant(tmp_path, {"file": ""}), path="file")
    with pytest.raises(FileNotFoundError):
        host.ls(tmp_path, path="missing")
