import os

from farhand.client.connection import hello_params


def test_the_umask_is_read_without_being_set(monkeypatch):
    before = os.umask(0o027)
    try:
        with monkeypatch.context() as patch:
            patch.delattr(os, "umask")
            assert hello_params("library")["umask"] == 0o027
    finally:
        os.umask(before)
