"""The policy's path rules and seals, as the daemon hands them to a worker."""

from typing import NamedTuple

DENY, READ_ONLY, SEALED = "deny", "read-only", "sealed"
OWN_FILES = "farhand's own policy, trust files and log"
CONFIG_FILES = "config.toml and the ssh config, which a client under a rule may not change"
PRIVATE_FILES = "farhand's private files, which can hold what a rule denies"
ANY_DEPTH = "**/"  # before the one name in a pattern, which then counts wherever it is

SEAL_NAME = ".farhand-seal"
SEAL_FORMAT = 1
SIGNATURE_START = b"-----BEGIN SSH SIGNATURE-----"
MAX_SEAL_BYTES = 4 << 20


class PathRule(NamedTuple):
    path: str
    access: str  # DENY, READ_ONLY or SEALED
    name: str  # what an error calls the rule
    shadow: bool  # the rule only reports what it would refuse
    pattern: str = ""  # if given, only the paths beneath `path` that match these wildcards
