"""Variables that keep a command with no terminal from waiting for an editor, pager or prompt."""

from __future__ import annotations

from collections.abc import Mapping

# Programs prefer their own variable to EDITOR and PAGER, so all that end like these are removed.
_SUFFIXES = ("_EDITOR", "HGEDITOR", "CVSEDITOR", "_PAGER", "MANPAGER", "HGPAGER")
_WAIT_FOR_NOBODY = ("true", ":", "cat")

# git's variables outrank the editor in its config files, but also the ways in which a command
# names one on purpose: `git -c core.editor=...` and `EDITOR=... git`. This script honours those.
_GIT_EDITOR = """
case $GIT_CONFIG_PARAMETERS in *"$0"*) editor=$(git config "$0") ;; *) editor= ;; esac
[ "$0" = core.editor ] || editor=${editor:-$GIT_EDITOR}
editor=${editor:-${VISUAL:-${EDITOR:-false}}}
[ "$editor" != false ] || echo "farhand: there is no terminal for an editor;" \\
    "give the text in an option, or set GIT_EDITOR=true to accept it as it is" >&2
eval "$editor" '"$@"'
"""
_OVERRIDES = {
    # An editor that fails, since one that did nothing would pass for the user's approval.
    "EDITOR": "false",
    "FARHAND_GIT_EDITOR": _GIT_EDITOR,
    "GIT_EDITOR": 'sh -c "$FARHAND_GIT_EDITOR" core.editor',
    "GIT_SEQUENCE_EDITOR": 'sh -c "$FARHAND_GIT_EDITOR" sequence.editor',
    # These two also outrank a config file. They are given to a shell.
    "HGEDITOR": "${VISUAL:-$EDITOR}",
    "SVN_EDITOR": "${VISUAL:-$EDITOR}",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # which also turns off core.askPass
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "false",
}


def unattended(inherited: Mapping[str, str]) -> dict[str, str]:
    env = {**inherited, **_OVERRIDES}
    for name, value in inherited.items():
        if name in ("EDITOR", "VISUAL") or name.endswith(_SUFFIXES):
            if value in _WAIT_FOR_NOBODY:
                env[name] = value
            elif name not in _OVERRIDES:
                del env[name]
    return env
