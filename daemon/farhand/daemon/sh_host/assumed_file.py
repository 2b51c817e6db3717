"""A new file that is used before the host has been heard to create it."""

from farhand.worker.system.primitives import File

from .attempt import Step
from .channel import Request
from .file import WHOLE, Opener, ShellFile, fill_command, write_commands
from .parsing import parse_inode
from .quoting import Variable, Word
from .replies import Reply
from .shell import expecting


class AssumedFile(ShellFile):
    """A new file that a step of the current attempt creates. Changes to it are steps too."""

    def __init__(self, system: Opener, path: str, umask: str, *, private: bool) -> None:
        super().__init__(system, path, None, created=True)
        attempt = self._attempt = self._shell.assuming
        assert attempt is not None
        attempt.made[path] = True
        self._size: int | None = 0
        self._shared = False
        variable = Variable(f"fh_inode_{attempt.next_number()}")
        self._new_inode: int | Variable = variable
        request = Request("fh_create_and_identify", path, umask, "private" * private)
        request.keep_errors_in(variable)
        attempt.add(Step(request, undo=self._removal, on_success=self._identify))

    def _identify(self, reply: Reply) -> None:
        self._new_inode = parse_inode(reply.errors)

    def _removal(self) -> Request | None:
        # Others may use a file that is locked. If one has written in an intent log, that must stay.
        return None if self._shared else Request("fh_discard", self.path)

    @property
    def _inode(self) -> Word:
        return self._new_inode

    @property
    def _defers(self) -> bool:
        return self._shell.assuming is self._attempt

    def try_lock(self) -> bool:
        self._shared = True
        return super().try_lock()

    def size(self) -> int:
        return super().size() if self._size is None or self._shared else self._size

    def read(self, offset: int, size: int) -> bytes:
        if self._defers and self._size == 0:
            self._shell.defer(Step(Request("test", "!", "-s", self.location)))
            return b""
        return self._fetch(offset, size)

    def write(self, offset: int, data: bytes) -> None:
        is_log = self._locked and self._shell.attempt is self._attempt
        if offset != self._size or not (self._defers or is_log):
            super().write(offset, data)
            return

        def truncation() -> Request | None:
            return Request(*self._changing("fh_truncate", offset)) if self._shared else None

        for words in write_commands(offset, data):
            self._shell.defer(Step(expecting(WHOLE, *self._changing(*words)), undo=truncation))
        self._size = offset + len(data)

    def fill_from(self, source: File) -> None:
        if self._defers and not self._shared:
            self._shell.defer(Step(Request(*self._changing(*fill_command(source)))))
        else:
            super().fill_from(source)

    def _changing(self, *words: Word) -> tuple[Word, ...]:
        self._size = None
        return super()._changing(*words)

    def _run(self, *words: Word) -> None:
        if self._defers:
            self._shell.defer(Step(Request(*self._on_file(*words))))
        else:
            super()._run(*words)

    def imitate(self, original: File) -> bool:
        if not self._defers:
            return super().imitate(original)
        # Had the original changed since it was opened, the check before the commit would see that.
        words, expected = self._imitating(original, original.opened)
        self._shell.defer(Step(expecting(expected, *words)))
        return True
