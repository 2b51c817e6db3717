"""Giving one file new content, with no daemon between."""

import errno
import subprocess
from pathlib import Path
from types import SimpleNamespace

from farhand.worker.commit.content import replace_content
from farhand.worker.commit.draft import Draft
from farhand.worker.system.native import NativeSystem
from tests.support.worker import make_call


class GoneOnceWritten(NativeSystem):
    """As over sh, where a file that has gone since it was opened fails at the read."""

    written = False

    def spawn(self, *args, **options):
        self.written = True
        return super().spawn(*args, **options)

    def open(self, path, *, write=False):
        file = super().open(path, write=write)
        if self.written:
            file.read = self._fail
        return file

    def _fail(self, offset, size):
        raise OSError(errno.ESTALE, "Stale file handle")


def test_a_kernel_write_succeeds_although_it_cannot_be_read_back(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            path = f"/proc/{process.pid}/oom_score_adj"
            call = make_call(tmp_path, system=GoneOnceWritten())
            call.context.mutation = SimpleNamespace(
                name="write", locked=[(path, None)], expected_version=None, version_source="read"
            )
            done = replace_content(call, path, lambda _: Draft(b"700", report={}))
            assert (done["size"], Path(path).read_text()) == (3, "700\n")
        finally:
            process.kill()
