"""A command as the record keeps it: with no here-document's lines, and no obvious secret."""

import re

from farhand.worker.contract.shell_syntax import Script

COMMAND_CHARACTERS = 4000
_SCANNED_CHARACTERS = 2 * COMMAND_CHARACTERS
_LEFT_OUT = "...\n"  # in place of a here-document's lines
# Within quotes, as in `sh -c '...'`, only its last line tells a here-document from other text.
_QUOTED_BODY = re.compile(r"""<<-? *[\\'"]{0,6}(\w+)\b.*\n((?s:.*?))^\t*\1(?=['"]|$)""", re.M)
_QUOTED_OPERATOR = re.compile(r"""<<-? *[\\'"]{0,6}\w""")
_MAX_MISSES = 20
_VALUE = r"""(?:"(?:\\.|[^"])*"?|'[^']*'?|\\.|[^\s'";|&])+"""
_SENSITIVE = r"(?:pass|pwd|secret|token|key|credential|auth|cookie)"
# Each has the text to keep as its first group; the rest of the match is masked.
_SECRETS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+",
        r"""((?:authorization|cookie|[\w-]{0,40}(?:key|token)): *)[^'"\n]+""",
        rf"""({_SENSITIVE}[\w-]{{0,40}}["']? *[=:] *){_VALUE}""",
        rf"((?<!\S)--?[\w-]{{0,40}}{_SENSITIVE}[\w-]{{0,40}} +)(?!-){_VALUE}",
        rf"((?:\b(?:bearer|identified by|password)|_(?:access_key|secret|token)) +){_VALUE}",
        r"(://[^\s/:@]*:)[^\s/]+(?=@)",
        rf"(\b(?:mysql\w*|mariadb\w*|sshpass|login)\b[^|;&\n]{{0,400}}? -p *){_VALUE}",
        rf"(\bredis-cli\b[^|;&\n]{{0,400}}? -a *){_VALUE}",
        r"""((?: -u| --user)[ =]*['"]?[^\s:]+:)[^\s'"]+""",
        r"(\b(?:echo|printf) +)[^|\n]{1,400}"
        r"(?=\|\s*(?:sudo +(?:-\w+ +)*-\w*S|(?:sudo )?(?:ch)?passwd|[^|;&\n]{0,200}-stdin))",
        rf"((?:sudo +-\w*S|passwd|-stdin)\b[^|;&\n]{{0,200}}?<<< *){_VALUE}",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|sk[-_]|xox[a-z]-|AKIA|ASIA|eyJ)[\w.-]{12,}",
    )
]


def command_summary(command: str) -> str:
    """It ends in ` ...` if it was cut short."""
    script = Script(command)
    whole = _without_bodies(command, script).strip()
    # Masked before the final cut, which could leave too little of a secret to recognize it by.
    text = whole[:_SCANNED_CHARACTERS].replace("\\\n", "")
    for pattern in _SECRETS:
        text = pattern.sub(r"\1***", text)
    more = script.end < len(command) or len(whole) > _SCANNED_CHARACTERS
    return text[:COMMAND_CHARACTERS] + (" ..." if more or len(text) > COMMAND_CHARACTERS else "")


def _without_bodies(command: str, script: Script) -> str:
    kept, position = [], 0
    for start, end in sorted(script.bodies + _quoted_bodies(command, script)):
        if position <= start < end:
            kept += [command[position:start], _LEFT_OUT]
        position = max(position, end) if start < end else position
    return "".join(kept) + command[position : script.end]


def _quoted_bodies(command: str, script: Script) -> list[tuple[int, int]]:
    bodies: list[tuple[int, int]] = []
    misses = 0
    for start, end in _adjoined(script.quotations, command):
        while operator := _QUOTED_OPERATOR.search(command, start, end):
            if misses > _MAX_MISSES:  # each miss reads to the quotation's end
                bodies.append((operator.end(), end))
                break
            if body := _QUOTED_BODY.match(command, operator.start(), end):
                bodies.append(body.span(2))
            else:
                misses += 1
            start = (body or operator).end()
    return bodies


def _adjoined(quotations: list[tuple[int, int]], command: str) -> list[tuple[int, int]]:
    """Quotations that are parts of one word count as one, as in `'cat <<'EOF' ...'`."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted(quotations):
        if spans and not re.search(r"\s", command[spans[-1][1] : start]):
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans
