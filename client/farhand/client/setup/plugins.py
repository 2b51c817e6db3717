"""The loaders for pi and Neovim. They point into this installation, so upgrades reach them."""

import json
import os
from pathlib import Path

from farhand.client.setup import installation
from farhand.protocol.rendezvous import xdg_directory

NVIM_PLUGIN = Path(__file__).parents[1] / "nvim"
_PI_EXTENSION = Path(__file__).parents[1] / "pi/index.js"
_NVIM_MARK = "-- Written by `farhand setup nvim`; `farhand setup nvim --undo` removes it.\n"
_PI_MARK = "// Written by `farhand setup pi`.\n"


def set_up_pi(undo: bool) -> str:
    directory = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    file = Path(directory, "extensions/farhand.js").absolute()
    return _set_loader(file, _PI_MARK, pi_loader(), undo=undo, hint="pi --ssh-host HOST")


def pi_loader(run: str | None = None) -> str:
    """`run` is the client's name, for the loader of one `farhand run`."""
    arguments = ", ".join(json.dumps(each) for each in (installation.command(), run) if each)
    return (
        f"import farhand from {json.dumps(str(_PI_EXTENSION))};\n\n"
        f"export default (pi) => farhand(pi, {arguments});\n"
    )


def set_up_nvim(undo: bool) -> str:
    # A package under site/pack would be hidden by plugin managers that reset 'packpath'.
    data = Path(xdg_directory("XDG_DATA_HOME", ".local/share"))
    file = data / (os.environ.get("NVIM_APPNAME") or "nvim") / "site/plugin/farhand.lua"
    command = ", ".join(map(_lua_string, installation.command()))
    code = f"""local plugin = {_lua_string(str(NVIM_PLUGIN))}
if vim.fn.isdirectory(plugin) == 1 then
  vim.g.farhand_command = vim.g.farhand_command or {{ {command} }}
  vim.o.runtimepath = vim.o.runtimepath .. "," .. vim.fn.escape(plugin, ",")
  vim.cmd("source " .. vim.fn.fnameescape(plugin .. "/plugin/farhand.vim"))
end
"""
    hint = "nvim farhand://HOST/etc/hosts, and :help farhand"
    return _set_loader(file, _NVIM_MARK, code, undo=undo, hint=hint)


def _lua_string(text: str) -> str:
    plain = (b for b in range(0x20, 0x7F) if b not in b'"\\')
    spelled = {byte: chr(byte) for byte in plain}
    return '"' + "".join(spelled.get(byte, f"\\{byte:03}") for byte in os.fsencode(text)) + '"'


def _set_loader(file: Path, mark: str, code: str, *, undo: bool, hint: str) -> str:
    existed = installation.read_own(file, mark) is not None
    if undo:
        file.unlink(missing_ok=True)
        return f"Removed {file}" if existed else f"There is no {file}"
    with installation.local_client() as client:
        client.write(file, mark + code)
    return f"Wrote {file}\nTry: {hint}"
