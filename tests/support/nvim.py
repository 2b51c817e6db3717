"""A real headless Neovim with the plugin installed, driven over its own RPC."""

import itertools
import os
import socket
import subprocess

import msgpack

from tests.support.programs import program
from tests.support.waiting import wait_until

VERSIONS = ("nvim", "nvim-current")


class NvimError(Exception):
    """An error that Neovim raised, such as that of a refused `:write`."""


def url(host, path):
    return f"farhand://{host}{path}"


class Nvim:
    """`with Nvim(sandbox) as nvim:` runs `farhand setup nvim` there, if it has not been run."""

    def __init__(self, sandbox, name="nvim-current", *arguments, env=None, timeout=60):
        if not (sandbox.home / ".local/share/nvim/site/plugin/farhand.lua").exists():
            sandbox.run("setup", "nvim", check=True)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(timeout)
        with theirs:
            self.process = subprocess.Popen(
                [program(name), "--embed", "--headless", "-i", "NONE", *arguments],
                stdin=theirs,
                stdout=theirs,
                stderr=subprocess.DEVNULL,
                env=sandbox.environment(env),
                cwd=sandbox.home,
                start_new_session=True,
            )
        self._ids = itertools.count(1)
        self._unpacker = msgpack.Unpacker(unicode_errors="surrogateescape", max_buffer_size=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._socket.close()
        self.process.kill()
        self.process.wait()

    def request(self, method, *arguments):
        """Call Neovim's API. Raises EOFError if it exits instead of answering."""
        id = next(self._ids)
        message = [0, id, method, arguments]
        self._socket.sendall(
            msgpack.packb(message, unicode_errors="surrogateescape", default=os.fspath)
        )
        while True:
            for kind, *rest in self._unpacker:
                if kind == 1 and rest[0] == id:
                    if rest[1] is not None:
                        raise NvimError(rest[1][1])
                    return rest[2]
            if not (chunk := self._socket.recv(1 << 20)):
                raise EOFError("Neovim has exited")
            self._unpacker.feed(chunk)

    def command(self, line):
        self.request("nvim_command", line)

    def eval(self, expression):
        return self.request("nvim_eval", expression)

    def call(self, function, *arguments):
        return self.request("nvim_call_function", function, arguments)

    def lua(self, code, *arguments):
        return self.request("nvim_exec_lua", code, arguments)

    def type(self, keys):
        """As a person would, in `<CR>` notation. Returns before they have taken effect."""
        self.request("nvim_input", keys)

    def edit(self, name, arguments=""):
        """Open a file, and wait until it has arrived."""
        self.command(f"edit {arguments} {self.call('fnameescape', name)}")
        wait_until(lambda: self.eval("&modifiable || &filetype == 'farhand'"), 30)

    def save(self, command="write"):
        """Save, and wait until it has landed. A refusal raises NvimError."""
        self.command(command)
        wait_until(lambda: not self.modified, 30)

    @property
    def lines(self):
        return self.request("nvim_buf_get_lines", 0, 0, -1, True)

    @lines.setter
    def lines(self, lines):
        self.request("nvim_buf_set_lines", 0, 0, -1, True, lines)

    @property
    def modified(self):
        return bool(self.eval("&modified"))

    @property
    def messages(self):
        return self.call("execute", "messages")

    def wait_for_message(self, text, seconds=20):
        try:
            wait_until(lambda: text in self.messages, seconds)
        except AssertionError:
            raise AssertionError(f"no {text!r} in {self.messages!r}") from None

    def wait_for(self, expression, seconds=30):
        """Wait until a Vimscript expression is true, and return its value."""
        try:
            return wait_until(lambda: self.eval(expression), seconds)
        except AssertionError:
            raise AssertionError(f"never {expression}: {self.messages!r}") from None

    @property
    def remote_buffers(self):
        names = self.eval("map(getbufinfo({'buflisted': 1}), 'v:val.name')")
        return [name for name in names if name.startswith("farhand://")]

    @property
    def quickfix(self):
        """The name and line of each entry that leads somewhere."""
        places = "map(filter(getqflist(), 'v:val.valid'), '[bufname(v:val.bufnr), v:val.lnum]')"
        return [tuple(place) for place in self.eval(places)]

    def answer_with(self, *answers):
        """Have `vim.ui.input` give these, one for each question."""
        code = "local all = ... vim.ui.input = function(_, done) done(table.remove(all, 1)) end"
        self.lua(code, answers)
