"""`farhand setup systemd`: the daemon as a socket-activated user service."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from farhand.client import daemon_control
from farhand.client.setup import installation
from farhand.protocol import VERSION
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory, socket_path, xdg_directory

SOCKET, SERVICE = "farhand.socket", "farhand.service"
JOURNAL = f"`journalctl --user -u {SERVICE}`"

_MARK = "# Written by `farhand setup systemd`."
_HEADING = f"{_MARK} Make changes with `systemctl --user edit`.\n"
_PROPERTIES = "LoadState,UnitFileState,ActiveState,Result,Listen,MainPID"
_START_SECONDS = 90


def set_up(undo: bool) -> str:
    if not undo:
        return _install()
    state = "is removed" if _uninstall() else "was not installed"
    return f"The service {state}. The daemon starts on demand."


def unit_state(unit: str) -> dict[str, str]:
    """Raises FarhandError where no user manager runs."""
    lines = _systemctl("show", f"--property={_PROPERTIES}", unit).splitlines()
    return {name: value for name, _, value in (line.partition("=") for line in lines)}


def listens_at(socket_state: dict[str, str]) -> str:
    return socket_state.get("Listen", "").removesuffix(" (Stream)")


def render_units() -> dict[str, str]:
    """The units' text, for this installation and for the files that this shell would use."""
    here = Path(__file__).resolve().parent
    # A wheel carries the units; an editable install has them at the top of its checkout.
    shipped = here / "units" if (here / "units").is_dir() else here.parents[3] / "systemd"
    command = " ".join(map(_quoted, [*installation.command(), "daemon"]))
    # The manager lacks the shell's variables, so without these it could miss the policy.
    places = " ".join(
        _quoted(f"{variable}={xdg_directory(variable, default)}")
        for variable, default in (
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_STATE_HOME", ".local/state"),
        )
    )
    listen = f"ListenStream={_literal(socket_path())}"
    start = f"ExecStart=:{command}\nEnvironment={places}"  # the colon leaves any `$` alone
    return {
        SOCKET: _with_setting(shipped / SOCKET, "ListenStream", listen),
        SERVICE: _with_setting(shipped / SERVICE, "ExecStart", start),
    }


def _with_setting(unit: Path, key: str, lines: str) -> str:
    return _HEADING + re.sub(rf"(?m)^{key}=.*", lambda _: lines, unit.read_text())


def _literal(text: str) -> str:
    if re.search(r"""["'\\\x00-\x1f\x7f\ud800-\udfff]|\s\Z""", text):
        raise FarhandError(
            "config",
            f"{text!r} cannot go in a unit file: use a path in UTF-8 with no quote, backslash, "
            "control character or final space",
        )
    return text.replace("%", "%%")


def _quoted(word: str) -> str:
    return f'"{_literal(word)}"'


def _install() -> str:
    try:
        listening = unit_state(SOCKET)["ActiveState"] == "active"
    except FarhandError as error:
        raise FarhandError(
            "config",
            f"no systemd user manager answers ({error}). Nothing was changed, and nothing is "
            "needed: any farhand command starts the daemon",
        ) from error
    units = render_units()
    make_private_directory(os.path.dirname(socket_path()))
    before = {name: installation.read_own(_unit_path(name), _MARK) for name in units}
    for name, text in units.items():
        _replace(_unit_path(name), text)
    try:
        # Units are named by path, since the manager may have another XDG_CONFIG_HOME.
        _systemctl("enable", *(str(_unit_path(name)) for name in units))
        up_to_date = listening and before == units and _service_is_serving()
        stopped_another = not up_to_date and _take_over()
    except FarhandError as error:
        _uninstall()  # a socket with no daemon behind it would block every client
        raise FarhandError(
            "config", f"the service did not start, so it was removed: {error}. See {JOURNAL}"
        ) from error
    return "Stopped the daemon that was started on demand.\n" * stopped_another + (
        f"Installed {SOCKET} and {SERVICE} in {_unit_path('')}.\n"
        f"The daemon serves {socket_path()}; its log is in {JOURNAL}.\n"
        "To keep it and its jobs running after you log out: `loginctl enable-linger`."
    )


def _service_is_serving() -> bool:
    with suppress(FarhandError):
        answer = daemon_control.identify(_START_SECONDS, start=False)
        return (answer["version"], str(answer["pid"])) == (VERSION, unit_state(SERVICE)["MainPID"])
    return False


def _take_over() -> bool:
    """Make the service the one daemon. Returns whether another had to be stopped."""
    _stop_units()
    stopped = daemon_control.stop()
    _systemctl("start", SOCKET)
    daemon_control.identify(_START_SECONDS, start=False)
    return stopped


def _stop_units() -> None:
    # The socket is stopped first, or a waiting client would start the service again.
    for unit in SOCKET, SERVICE:
        if unit_state(unit)["ActiveState"] != "inactive":
            _systemctl("stop", unit)
        # This also clears the count of recent starts. It fails for a unit that is not loaded.
        with suppress(FarhandError):
            _systemctl("reset-failed", unit)


def _uninstall() -> bool:
    """Whether there was anything to remove."""
    present = [name for name in (SOCKET, SERVICE) if installation.read_own(_unit_path(name), _MARK)]
    if not present:
        return False
    if managed := _manager_answers():
        _stop_units()
        for name in present:
            if unit_state(name)["LoadState"] != "not-found":
                _systemctl("disable", name)
    for name in (*present, f"sockets.target.wants/{SOCKET}"):
        _unit_path(name).unlink(missing_ok=True)
    if managed:
        _systemctl("daemon-reload")
    return True


def _manager_answers() -> bool:
    with suppress(FarhandError):
        return bool(unit_state(SOCKET))
    return False


def _unit_path(name: str) -> Path:
    return Path(xdg_directory("XDG_CONFIG_HOME", ".config"), "systemd/user", name)


def _replace(path: Path, text: str) -> None:
    """This does not use the daemon, which is being replaced and may be broken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.new")
    staged.write_text(text, "utf-8")
    staged.replace(path)


def _systemctl(*words: str) -> str:
    try:
        done = subprocess.run(
            ["systemctl", "--user", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise FarhandError("config", f"cannot run systemctl: {error.strerror}") from error
    if done.returncode:
        raise FarhandError("config", f"systemctl {words[0]}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
