"""Where the daemon keeps its files."""

from farhand.protocol.rendezvous import xdg_directory


def config_directory() -> str:
    return f"{xdg_directory('XDG_CONFIG_HOME', '.config')}/farhand"


def state_directory() -> str:
    return f"{xdg_directory('XDG_STATE_HOME', '.local/state')}/farhand"


def record_directory() -> str:
    return f"{state_directory()}/log"
