"""farhand setup nvim: one small file that loads the plugin from this installation."""

import os
from pathlib import Path

from farhand.client.cli.command import Arguments, Option
from farhand.client.setup import installed
from farhand.protocol.rendezvous import xdg_directory

OPTIONS: tuple[Option, ...] = ()
PLUGIN = Path(__file__).parents[1] / "nvim"
_MARK = "-- Written by `farhand setup nvim`; `farhand setup nvim --undo` removes it.\n"


def _lua(text: str) -> str:
    plain = (b for b in range(0x20, 0x7F) if b not in b'"\\')
    spelled = {byte: chr(byte) for byte in plain}
    return '"' + "".join(spelled.get(byte, f"\\{byte:03}") for byte in os.fsencode(text)) + '"'


def _loader() -> str:
    return f"""local plugin = {_lua(str(PLUGIN))}
if vim.fn.isdirectory(plugin) == 1 then
  vim.g.farhand_command = vim.g.farhand_command or {{ {", ".join(map(_lua, installed.command()))} }}
  vim.o.runtimepath = vim.o.runtimepath .. "," .. vim.fn.escape(plugin, ",")
  vim.cmd("source " .. vim.fn.fnameescape(plugin .. "/plugin/farhand.vim"))
end
"""


def run(arguments: Arguments) -> int:
    arguments.positional("nvim")
    # Not a package under site/pack: plugin managers that reset 'packpath' would hide that.
    data = Path(xdg_directory("XDG_DATA_HOME", ".local/share"))
    file = data / (os.environ.get("NVIM_APPNAME") or "nvim") / "site/plugin/farhand.lua"
    hint = "nvim farhand://HOST/etc/hosts, and :help farhand"
    installed.set_loader(file, _MARK, _loader(), undo=arguments.flag("undo"), hint=hint)
    return 0
