"""The steps by which a transaction is committed, and making or taking back all of them.

Everything that a step needs is on the disk before the first is made, and the list is in the intent
log. Each step can tell from the disk alone whether it was made, since after a power cut any of them
may have been lost. So the worker that began and the one that recovers run the same code.

No step destroys anything: what is replaced or removed keeps a temporary name until the outcome has
been logged. A step is neither made nor taken back over what somebody else has put there.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.files import ABSENT, is_within
from farhand.worker.system import unfinished
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import File, Stat, System, kind_of
from farhand.worker.system.private import INTENT_LOGS
from farhand.worker.system.versions import HASHED_BYTES, version_of_bytes

from .intent_log import IntentLog, discard, inode_marker, markers_of
from .rewriting import Outpaced, Rewriter, recover, same_content

DIRECTORY = "directory"  # the mark of any directory
_OUT_OF_REACH = FileNotFoundError, PermissionError


class Obstructed(Exception):
    """Somebody else has changed the path since the step was planned."""


def mark_of(found: Stat, content: bytes | None) -> str:
    """Tells whether somebody has changed a file, and outlasts a rename and a restart of the host.

    `content` is a link's target, or that of a file which is small and can be read.
    """
    if kind_of(found.mode) == "directory":
        return DIRECTORY
    if content is None:
        return f"{found.mode:o} {found.size} {found.mtime_ns}"
    return f"{found.mode:o} {version_of_bytes(content)}"


def mark_at(system: System, path: str) -> str:
    found, content = _look(system, path), None
    if found is None:
        return ABSENT
    with suppress(FileNotFoundError, PermissionError):
        if kind_of(found.mode) == "symlink":
            content = os.fsencode(system.readlink(path))
        elif kind_of(found.mode) == "file" and found.size <= HASHED_BYTES:
            content = system.read_file(path, HASHED_BYTES + 1)
    return mark_of(found, content)


def _look(system: System, path: str) -> Stat | None:
    try:
        return system.stat(path, follow=False)
    except OSError as error:
        # Another step may have put a file, or a link that loops, in the place of a directory above.
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def _look_directly(system: System, path: str) -> Stat | None:
    """Another step may put a link in the place of a directory above, or take one away."""
    (found,) = system.stat_each([path])
    return found if found and system.resolve(path, follow=False) == path else None


class Step:
    """`before` and `after` are the path's marks. `new` and `old` are temporary files."""

    kinds: ClassVar[dict[str, type[Step]]] = {}

    def __init_subclass__(cls) -> None:
        Step.kinds[cls.__name__] = cls

    def __init__(
        self, path: str, before: str = ABSENT, after: str = ABSENT, new: str = "", old: str = ""
    ) -> None:
        self.path = path
        self.before = before
        self.after = after
        self.new = new
        self.old = old

    def to_record(self) -> list[str]:
        return [type(self).__name__, self.path, self.before, self.after, self.new, self.old]

    def is_made(self, run: Run) -> bool:
        raise NotImplementedError

    def make(self, run: Run) -> None:
        raise NotImplementedError

    def take_back(self, run: Run) -> None:
        raise NotImplementedError

    def is_final(self, run: Run) -> bool:
        """Of a step that is made: whether somebody has built on it, or removed the old file."""
        old_is_gone = bool(self.old) and _look(run.system, self.old) is None
        return old_is_gone or mark_at(run.system, self.path) != self.after

    def confirm(self, run: Run) -> None:
        """Of a step that seems made: see that it wholly is, or raise."""

    def _require(self, run: Run, mark: str) -> None:
        if mark_at(run.system, self.path) != mark:
            raise Obstructed


class Place(Step):
    """Give a staged file, link or empty directory a name that is free."""

    def is_made(self, run: Run) -> bool:
        return _look(run.system, self.new) is None

    def confirm(self, run: Run) -> None:
        if _look(run.system, self.path) is None:
            raise Obstructed  # Somebody may have removed the staged file.

    def make(self, run: Run) -> None:
        self._require(run, ABSENT)
        run.system.rename(self.new, self.path)

    def take_back(self, run: Run) -> None:
        if _look(run.system, self.path) is None:
            return
        self._require(run, self.after)
        # A directory that somebody has put a file in stays.
        if self.after != DIRECTORY or not run.system.entries(self.path):
            run.system.rename(self.path, self.new)


class Replace(Step):
    """Rename a staged file or link over one that has a second name, `old`."""

    def is_made(self, run: Run) -> bool:
        if _look(run.system, self.new) is not None:
            return False
        has_old = _look(run.system, self.old) is not None
        return has_old or mark_at(run.system, self.path) != self.before

    def confirm(self, run: Run) -> None:
        if _look(run.system, self.old) is None:
            self._require(run, self.after)
        elif mark_at(run.system, self.path) == self.before != self.after:
            raise Obstructed  # Somebody may have removed the staged file.

    def make(self, run: Run) -> None:
        self._require(run, self.before)
        run.system.rename(self.new, self.path)

    def take_back(self, run: Run) -> None:
        mark = mark_at(run.system, self.path)
        if mark == self.after:
            run.system.rename(self.old, self.path)
        elif mark != self.before:
            raise Obstructed


class SetAside(Step):
    """Remove a file or link, by giving it the name `old`."""

    def is_made(self, run: Run) -> bool:
        return _look(run.system, self.old) is not None or _look(run.system, self.path) is None

    def make(self, run: Run) -> None:
        self._require(run, self.before)
        run.system.rename(self.path, self.old)

    def take_back(self, run: Run) -> None:
        self._require(run, ABSENT)
        run.system.rename(self.old, self.path)


class RemoveDirectory(Step):
    """`before` is its mode. It is not set aside, since overlayfs cannot rename every directory."""

    def is_made(self, run: Run) -> bool:
        found = _look_directly(run.system, self.path)
        return found is None or kind_of(found.mode) != "directory"

    def make(self, run: Run) -> None:
        if run.system.entries(self.path):
            raise Obstructed
        run.system.rmdir(self.path)

    def take_back(self, run: Run) -> None:
        self._require(run, ABSENT)
        run.system.mkdir(self.path, int(self.before, 8))
        with suppress(PermissionError), run.system.open_directory(self.path) as directory:
            directory.set_mode(int(self.before, 8))


class SetMode(Step):
    """`before` and `after` are the modes."""

    def is_made(self, run: Run) -> bool:
        found = _look_directly(run.system, self.path)
        return found is not None and stat.S_IMODE(found.mode) == int(self.after, 8)

    def is_final(self, run: Run) -> bool:
        return False

    def make(self, run: Run) -> None:
        self._set(run, self.after)

    def take_back(self, run: Run) -> None:
        self._set(run, self.before)

    def _set(self, run: Run, mode: str) -> None:
        found = _look_directly(run.system, self.path)
        if found is None or kind_of(found.mode) not in ("file", "directory"):
            raise Obstructed
        is_file = kind_of(found.mode) == "file"
        with (run.system.open if is_file else run.system.open_directory)(self.path) as file:
            file.set_mode(int(mode, 8))
            file.sync()


class Overwrite(Step):
    """Write `new` into a file that must keep its inode. `after` is that inode.

    Its marker is there from before the first byte, and has any other worker recover the file.
    """

    _marker: str | None = None  # known to the worker that made the step, which need not look for it

    def is_made(self, run: Run) -> bool:
        return bool(markers_of(run.machine, run.log.name, self.after))

    def is_final(self, run: Run) -> bool:
        return False  # Nobody can tell whether an outsider built on all of the new content.

    def confirm(self, run: Run) -> None:
        self.take_back(run)
        self.unmark(run)
        self.make(run)

    def unmark(self, run: Run) -> None:
        known, self._marker = self._marker, None
        markers = [known] if known else markers_of(run.machine, run.log.name, self.after)
        discard(run.machine, *markers)

    def make(self, run: Run) -> None:
        system = run.system
        self._require(run, self.before)
        marker = run.machine.private.with_room(INTENT_LOGS, lambda logs: self._mark(run, logs))
        try:
            with system.open_directory(os.path.dirname(marker)) as directory:
                directory.sync()
            self._require(run, self.before)
            file = system.open(self.path, write=True)
        except (OSError, Obstructed):
            system.unlink(marker)
            raise
        with file, system.open(self.old) as old, system.open(self.new) as new:
            rewriter = Rewriter(file, old.opened.size, file.opened.mode)
            try:
                rewriter.put(new)
            except (OSError, Outpaced):
                # Only this rewriter knows what others have appended meanwhile.
                if not same_content(file, old):
                    rewriter.put(old)
                system.unlink(marker)
                raise
        self._marker = marker

    def _mark(self, run: Run, logs: str) -> str:
        marker = f"{os.path.dirname(logs)}/{inode_marker(self.after)}"
        run.system.symlink(run.log.name, marker)
        return marker

    def take_back(self, run: Run) -> None:
        system = run.system
        with system.open(self.path, write=True) as file, system.open(self.old) as old:
            self._restore(file, old, system)

    def _restore(self, file: File, old: File, system: System) -> None:
        with system.open(self.new) as new:
            outcome = recover(file, old, new, file.opened.mode)
        if outcome == "landed":
            Rewriter(file, new.opened.size, file.opened.mode).put(old)
        elif outcome == "torn":
            raise Obstructed


STEP_FAILURES = (OSError, FarhandError, Obstructed, Outpaced)


class Run:
    """One attempt at a transaction, whose log the caller has locked."""

    def __init__(
        self, machine: Machine, log: IntentLog, steps: Sequence[Step], emptied: Sequence[str]
    ) -> None:
        self.machine = machine
        self.system = machine.system
        self.log = log
        self.steps = steps
        self._emptied = emptied  # directories that go afterwards, if nothing is left in them

    @classmethod
    def of(cls, machine: Machine, log: IntentLog, intent: dict[str, Any]) -> Run:
        steps = [Step.kinds[kind](*fields) for kind, *fields in intent["steps"]]
        return cls(machine, log, steps, intent["emptied"])

    def intent(self, result: object) -> dict[str, object]:
        steps = [step.to_record() for step in self.steps]
        return {"intent": "transaction", "steps": steps, "emptied": self._emptied, "result": result}

    def finish_if_final(self) -> bool:
        """Make the remaining steps, if one that was made can no longer be taken back."""
        with suppress(*STEP_FAILURES):
            made = {step for step in self.steps if step.is_made(self)}
            last_of_each_path = {step.path: step for step in self.steps}.values()
            if any(step in made and step.is_final(self) for step in last_of_each_path):
                for step in self.steps:
                    (step.confirm if step in made else step.make)(self)
                return True
        return False

    def take_back(self, failed: Step | None = None) -> str | None:
        """Undo the steps that were made. If some cannot be, says why, and logs just those.

        The worker that made them knows which one `failed`, and so that none from there on was made.
        """
        end = len(self.steps) if failed is None else self.steps.index(failed)
        end += isinstance(failed, Overwrite)  # Only that can fail halfway.
        stuck: list[Step] = []
        reasons: list[str] = []
        for step in reversed(self.steps[:end]):
            # What is beneath a path that is stuck may not be what the step means.
            if any(is_within(step.path, other.path) for other in stuck[:100]):
                stuck.append(step)
                continue
            try:
                if step.is_made(self):
                    step.take_back(self)
            except STEP_FAILURES as error:
                stuck.append(step)
                reasons.append(self._why_stuck(step, error))
        if not stuck:
            self.end("undone")
            return None
        sync_directories(self.system, self._names())
        self._log_durably(**Run(self.machine, self.log, stuck[::-1], []).intent(None))
        kept_steps = set(stuck)
        Run(self.machine, self.log, [s for s in self.steps if s not in kept_steps], []).clean_up()
        return f"a change to several files was cut short and undone, but {'. '.join(reasons[:20])}"

    def _why_stuck(self, step: Step, error: Exception) -> str:
        if step.old and self.system.stat_each([step.old]) == [None]:
            return f"{step.path} could not be put back, as its earlier content has been removed"
        why = error.strerror if isinstance(error, OSError) else "it has been changed since"
        kept = f"; its earlier content is in {step.old}" if step.old else ""
        return f"{step.path} could not be put back ({why}){kept}"

    def end(self, outcome: str) -> None:
        """From here on the outcome is fixed, and the temporary files may go."""
        sync_directories(self.system, self._names())
        self._log_durably(step=outcome)

    def _log_durably(self, **record: object) -> None:
        self.log.add(**record)
        self.log.file.sync()

    def _names(self) -> Iterable[str]:
        return (path for step in self.steps for path in (step.path, step.new, step.old) if path)

    def clean_up(self, *, landed: bool = False) -> None:
        for step in self.steps:
            if isinstance(step, Overwrite):
                step.unmark(self)
        remove_temporaries(self.system, [p for s in self.steps for p in (s.new, s.old) if p])
        unfinished.remove(self.machine, self.log.name)
        for directory in self._emptied if landed else ():
            with suppress(OSError):
                if self.system.resolve(directory) == directory:
                    self.system.rmdir(directory)


def remove_temporaries(system: System, paths: Sequence[str]) -> None:
    for path, found in zip(paths, system.stat_each(paths)):
        if found is not None:
            with suppress(OSError):
                (system.rmdir if kind_of(found.mode) == "directory" else system.unlink)(path)


def sync_directories(system: System, paths: Iterable[str]) -> None:
    """Sync the directory of each path, if it is still there and can be opened."""
    directories = list({os.path.dirname(path) for path in paths})
    for directory, found in zip(directories, system.stat_each(directories)):
        if found is not None and kind_of(found.mode) == "directory":
            with suppress(*_OUT_OF_REACH), system.open_directory(directory) as opened:
                opened.sync()
