"""The files through which a client that may run no commands could have one run for it.

A login runs the start-up files, and farhand itself runs programs that it finds on the PATH.
"""

from farhand.worker.contract.rules import ANY_DEPTH, READ_ONLY, PathRule

_IN_HOME = (
    *(".profile", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases"),
    *(".bashrc", ".bashrc.d", ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"),
    *(".kshrc", ".cshrc", ".tcshrc", ".login", ".config/fish", ".pam_environment", ".ssh"),
    *("bin", ".local/bin", ".local/state/farhand", ".gitconfig", ".config/git"),
    *(".config/systemd", ".local/share/systemd", ".config/environment.d", ".config/autostart"),
    "Library/LaunchAgents",
)


def program_file_rules(rule_name: str, *, shadow: bool) -> list[PathRule]:
    name = f"{rule_name} turns off commands, and this can name one to run"
    rules = [PathRule(f"~/{path}", READ_ONLY, name, shadow) for path in _IN_HOME]
    # Besides its hooks, a repository's config names programs.
    return [*rules, PathRule("/", READ_ONLY, name, shadow, f"{ANY_DEPTH}.git")]
