"""What files and directories do, natively and over each shell alike."""

import errno
import os
import random
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from farhand.worker.system.native import NativeSystem
from farhand.worker.system.primitives import Descriptor, NotRegular

ODD_NAMES = [
    "-rf",
    "two\nlines",
    "ends\n",
    " ",
    "\udcff\udc81\udc88\x01\x7f",
    "é",
    "$(echo x)`echo y`;'\"\\",
    "*",
    ".[!.]*",
    "..x",
    "%s%n",
    "a -> b",
    "x: Permission denied\n",
]


def comparable(host, found):
    if host.kind == "busybox-without-stat":
        return found._replace(mtime_ns=0, ctime_ns=0, device=0)
    return found


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except OSError as error:
        return type(error), error.errno


@pytest.fixture
def tree(work):
    (work / "file").write_text("text")
    (work / "empty").mkdir()
    (work / "full/inner").mkdir(parents=True)
    for name, target in {
        "link": "file",
        "dangling": "missing",
        "loop": "loop",
        "deep": "full/inner",
        "absolute": work / "deep",
    }.items():
        (work / name).symlink_to(target)
    os.mkfifo(work / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(work / "socket"))
    return work


def test_facts(system):
    native = NativeSystem()
    for fact in "uid", "hostname", "boot_id":
        assert getattr(system, fact) == getattr(native, fact)
    assert system.description.endswith(" on Linux")


@pytest.mark.parametrize("mode", [0o4751, 0o2640, 0o1604, 0o7777, 0])
def test_stat_gives_every_field(host, system, work, mode):
    path = work / "file"
    path.write_text("12345")
    path.chmod(mode)
    os.link(path, work / "other")
    os.utime(path, (0, 1_000_000_007))
    found = system.stat(str(path))
    assert comparable(host, found) == comparable(host, NativeSystem().stat(str(path)))
    assert found.mtime_ns == 1_000_000_007 * 10**9


def test_looking_agrees_with_the_kernel(host, system, tree):
    native = NativeSystem()
    names = [*os.listdir(tree), "missing", "missing/x", "missing/..", "file/x", "file/..", "loop/x"]
    names += ["deep/..", "absolute/../../link", "./full//inner/", "n" * 300]
    looks = {
        "stat": lambda system, path: comparable(host, system.stat(path)),
        "lstat": lambda system, path: comparable(host, system.stat(path, follow=False)),
        "resolve": lambda system, path: system.resolve(path),
        "readlink": lambda system, path: system.readlink(path),
        "entries": lambda system, path: sorted(system.entries(path)),
        "read": lambda system, path: system.read_file(path, 100),
        "open_directory": lambda system, path: system.open_directory(path).close(),
    }
    for path in [*(f"{tree}/{name}" for name in names), str(tree), "/dev/null"]:
        for name, look in looks.items():
            assert outcome(look, system, path) == outcome(look, native, path), (name, path)


@pytest.mark.parametrize(
    ("action", "name", "number"),
    [
        *((a, n, errno.EEXIST) for a in ("create", "mkdir", "symlink") for n in ("file", "fifo")),
        *((a, n, errno.EEXIST) for a in ("create", "symlink") for n in ("dangling", "deep")),
        *((a, "missing/x", errno.ENOENT) for a in ("create", "mkdir", "symlink", "unlink")),
        *((a, "file/x", errno.ENOTDIR) for a in ("create", "mkdir", "symlink", "rmdir")),
        ("create", "loop/x", errno.ELOOP),
        ("create", "n" * 300, errno.ENAMETOOLONG),
        ("unlink", "empty", errno.EISDIR),
        ("rmdir", "full", errno.ENOTEMPTY),
        ("rmdir", "deep", errno.ENOTDIR),
    ],
)
def test_refused_changes(system, tree, action, name, number):
    path = f"{tree}/{name}"
    arguments = {"create": (path, 0o600), "mkdir": (path, 0o700), "symlink": ("target", path)}
    before = sorted(tree.rglob("*"))
    with pytest.raises(OSError) as caught:
        getattr(system, action)(*arguments.get(action, (path,)))
    assert caught.value.errno == number
    assert path in (caught.value.filename, caught.value.filename2)
    assert sorted(tree.rglob("*")) == before


def test_special_files_are_not_opened(system, tree):
    for path in tree / "fifo", tree / "socket", "/dev/zero":
        for write in False, True:
            with pytest.raises(NotRegular):
                system.open(str(path), write=write)


def test_names_are_only_names(system, work):
    for name in ODD_NAMES:
        path, link, directory = f"{work}/{name}", f"{work}/{name}l", f"{work}/{name}d"
        with pytest.raises(FileNotFoundError):
            system.stat(path)
        with system.create(path, 0o600) as file:
            file.write(0, os.fsencode(name))
        system.symlink(name, link)
        assert os.readlink(link) == system.readlink(link) == name
        assert system.resolve(link) == path
        assert system.read_file(link, 100) == os.fsencode(name)
        kinds = [found and stat.S_IFMT(found.mode) for found in system.stat_each([directory, link])]
        assert kinds == [None, stat.S_IFLNK]
        system.mkdir(directory, 0o700)
        system.rename(path, f"{directory}/{name}")
        assert system.entries(directory) == [(name, "file")]
        system.remove_tree(directory)
        system.unlink(link)
        assert os.listdir(work) == []


def test_stat_each_takes_more_than_one_command_line(host, system, work):
    paths = [f"{work}/{number:0200}" for number in range(700)]
    for path in paths[::50]:
        os.mkdir(path)
    found, expected = system.stat_each(paths), NativeSystem().stat_each(paths)
    assert [f and comparable(host, f) for f in found] == [
        f and comparable(host, f) for f in expected
    ]
    assert system.stat_each([]) == []


def test_reads_and_writes_match_a_model(system, work):
    generator = random.Random(4)
    model = bytearray(generator.randbytes(300_000))
    path = work / "file"
    with system.create(str(path), 0o600) as file:
        file.write(0, bytes(model))
        for _ in range(12):
            offset = generator.randrange(len(model) + 5000)
            data = bytes(
                generator.choices(b"-\\%'\x00\x01\x7f\n07\x81", k=generator.randrange(1, 40_000))
            )
            file.write(offset, data)
            model += bytes(max(0, offset - len(model)))
            model[offset : offset + len(data)] = data
            del model[generator.randrange(len(model) * 9 // 10, len(model)) :]
            file.truncate(len(model))
        assert file.extend(15) == len(model)
        assert not file.shorten(5, expected=len(model))
        assert file.shorten(len(model) + 10, expected=len(model) + 15)
        file.sync()
    model += bytes(10)
    assert path.read_bytes() == model
    for offset, size in (0, 10), (65_530, 10), (0, 1 << 30), (70_001, 3), (1 << 40, 5), (3, 0):
        with system.open(str(path)) as file:
            assert file.read(offset, size) == model[offset : offset + size]


@pytest.mark.parametrize("name", ["app.log", "two\nlines", "é"])
def test_writers_are_found(system, work, name):
    path = work / name
    path.write_text("text")
    (work / "other").mkdir()
    with system.open(str(path)) as file, path.open(), (work / "other" / name).open("w"):
        assert file.writers() == []
        with path.open("a"), path.open("r+b", buffering=0) as updater:
            updater.seek(2)
            assert set(file.writers()) == {
                Descriptor(os.getpid(), reads=False, writes=True, appends=True, position=4),
                Descriptor(os.getpid(), reads=True, writes=True, appends=False, position=2),
            }


def test_a_file_that_claims_to_be_empty_is_read(system):
    assert system.read_file("/proc/sys/kernel/ostype", 100) == b"Linux\n"


def test_reading_again_sees_changes(system, work):
    path = work / "file"
    path.write_text("old")
    with system.open(str(path)) as file:
        path.write_text("new")
        assert file.try_lock()
        assert file.read(0, 100) == b"new"
    with system.open(str(path)) as file:
        assert file.read(0, 100) == b"new"
        path.write_text("newer")
        assert file.read(0, 100) == b"newer"


def test_fill_from_overwrites_the_start(system, work):
    (work / "source").write_bytes(b"ab\0")
    (work / "target").write_bytes(b"12345")
    with system.open(f"{work}/source") as source, system.open(f"{work}/target", write=True) as file:
        file.fill_from(source)
        with pytest.raises(OSError, match="Bad file descriptor"):
            source.write(0, b"x")
    assert (work / "target").read_bytes() == b"ab\x0045"


def test_an_open_file_follows_its_rename(system, work):
    with system.create(f"{work}/staged", 0o600) as file:
        system.rename(file.path, f"{work}/final")
        file.write(0, b"abc")
        assert file.stat().size == 3


@pytest.mark.parametrize("mode", [0o666, 0o600, 0o755, 0o400])
def test_the_umask_applies(host, work, mode):
    previous = os.umask(0o027)
    try:
        system = host.connect()
        system.create(f"{work}/file", mode).close()
        system.mkdir(f"{work}/directory", mode)
    finally:
        os.umask(previous)
    assert {stat.S_IMODE(path.stat().st_mode) for path in work.iterdir()} == {mode & ~0o027}


def test_mode_and_time_are_set(host, system, work):
    (work / "directory").mkdir()
    (work / "directory").chmod(0o2755)
    with system.open_directory(f"{work}/directory") as directory:
        directory.set_mode(0o750)
        directory.set_mtime(1_234_567_890_000_000_123)
        directory.sync()
    found = (work / "directory").stat()
    assert stat.S_IMODE(found.st_mode) == 0o750
    assert found.st_mtime_ns == 1_234_567_890 * 10**9 + (0 if "busybox" in host.kind else 123)


def test_fingerprint_sees_a_change_of_the_same_size_and_time(system, work):
    path = work / "file"
    path.write_text("one")
    with system.open(str(path)) as file:
        before, times = file.fingerprint(), path.stat()
        assert file.fingerprint() == before
        while path.stat().st_ctime_ns == times.st_ctime_ns:  # the kernel's clock has ticks
            path.write_text("two")
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert file.fingerprint() != before


def test_imitate_copies_owner_and_mode(system, work):
    path = work / "original"
    path.touch()
    if os.getuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o4751)
    with system.open(str(path)) as original, system.create(f"{work}/new", 0o600) as new:
        assert new.imitate(original)
    want, have = path.stat(), (work / "new").stat()
    assert (have.st_mode, have.st_uid, have.st_gid) == (want.st_mode, want.st_uid, want.st_gid)


@pytest.mark.parametrize(
    ("source", "destination", "number"),
    [
        ("file", "new", None),
        ("file", "file", None),
        ("file", "full/new", None),
        ("file", "dangling", None),
        ("file", "fifo", None),
        ("dangling", "file", None),
        ("full", "empty", None),
        ("file", "empty", errno.EISDIR),
        ("empty", "file", errno.ENOTDIR),
        ("empty", "deep", errno.ENOTDIR),
        ("empty", "full", errno.ENOTEMPTY),
        ("full", "full/inner/x", errno.EINVAL),
        ("missing", "new", errno.ENOENT),
        ("file", "missing/new", errno.ENOENT),
    ],
)
def test_rename(system, tree, source, destination, number):
    source, destination = tree / source, tree / destination
    if number is None:
        inode = source.lstat().st_ino
        system.rename(str(source), str(destination))
        assert destination.lstat().st_ino == inode
        assert source == destination or not os.path.lexists(source)
    else:
        before = sorted(tree.rglob("*"))
        assert outcome(system.rename, str(source), str(destination))[1] == number
        assert sorted(tree.rglob("*")) == before


def test_rename_never_moves_through_a_link_to_a_directory(host, system, tree):
    result = outcome(system.rename, f"{tree}/file", f"{tree}/deep")
    assert result == ((IsADirectoryError, errno.EISDIR) if "busybox" in host.kind else None)
    assert os.listdir(tree / "full/inner") == []


def test_which_prefers_the_first_name(system, work):
    for path, mode in ("a/second", 0o755), ("b/first", 0o644), ("c/first", 0o755):
        (work / path).parent.mkdir()
        (work / path).touch(mode)
    directories = ["", "c", *(f"{work}/{name}" for name in "abc")]
    assert system.which(["first", "second"], directories) == f"{work}/c/first"
    assert system.which(["a", "third"], [str(work)]) is None


def test_a_lock_excludes_until_closed(host, system, work):
    (work / "file").touch()
    os.link(work / "file", work / "alias")
    other = host.connect()
    with other.open(f"{work}/alias") as theirs, system.open(f"{work}/file") as ours:
        with system.open(f"{work}/file") as holder, other.open_directory(str(work)) as unrelated:
            assert holder.try_lock() and holder.try_lock()
            assert not theirs.try_lock() and not ours.try_lock()
            assert unrelated.try_lock()
        assert theirs.try_lock()
        assert not ours.try_lock()


def test_contending_threads_lose_no_update(host, work):
    systems = [host.connect(), host.connect()]
    (work / "count").write_text("00")

    def increment(turn):
        with systems[turn % 2].open(f"{work}/count", write=True) as file:
            while not file.try_lock():
                os.sched_yield()
            file.write(0, b"%02d" % (int(file.read(0, 2)) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(20)))
    assert (work / "count").read_text() == "20"
