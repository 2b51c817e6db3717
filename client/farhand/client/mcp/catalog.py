"""The tools as a model sees them. Each word here is paid for in every request to the model."""

from typing import Any

from mcp import types

from farhand.protocol.methods import METHODS

Schema = dict[str, Any]

INSTRUCTIONS = (
    "These tools act on hosts reached by SSH; `hosts` lists them and the default. A result ends "
    "with a [notice] that names the host and says how to get what was cut. It is not file content."
)
JOB_METHODS = {
    action: f"job_{action}"
    for action in ("start", "list", "logs", "wait", "send", "screen", "kill", "remove")
}


def _field(kind: str, description: str = "") -> Schema:
    return {"type": kind, "description": description} if description else {"type": kind}


def _object(required: Schema, optional: Schema) -> Schema:
    schema = {"type": "object", "properties": required | optional, "additionalProperties": False}
    return schema | {"required": list(required)} if required else schema


_TEXT, _FLAG = _field("string"), _field("boolean")
_PATH = _field("string", "Absolute, ~/..., or relative to the host's working directory")
_DIRECTORY = _field("string", "Default: the working directory")
_ENCODING = _field("string", "Of a file that is not UTF-8, such as latin-1")
_ALL = _field("boolean", "Include ignored files")
_EDIT = _object({"old_text": _TEXT, "new_text": _TEXT}, {"replace_all": _FLAG})

# Each row is a name, a description, the required parameters and the optional ones.
_ON_HOST: list[tuple[str, str, Schema, Schema]] = [
    (
        "bash",
        "Run a command in a fresh shell on a host. Returns the last 1900 lines or 32KB of stdout "
        "and stderr, and the exit code. For work that must outlive this call, use job.",
        {"command": _TEXT},
        {"cwd": _DIRECTORY, "stdin": _TEXT, "timeout": _field("number", "Seconds. Default: none")},
    ),
    (
        "read",
        "Read a text file on a host, 1900 lines or 32KB at a time, or view an image.",
        {"path": _PATH},
        {
            "offset": _field("integer", "First line, from 1, or from the end if negative"),
            "limit": _field("integer", "Lines"),
            "column": _field("integer", "Where to start in a long line"),
            "encoding": _ENCODING,
        },
    ),
    (
        "write",
        "Create or replace a file on a host, with any parent directories. Read all of an existing "
        "file first; if it has changed since, the write is refused.",
        {"path": _PATH, "content": _TEXT},
        {"encoding": _ENCODING},
    ),
    (
        "edit",
        "Replace exact texts in a file on a host, all or none. Each old_text is sought in the "
        "original file, must occur once unless replace_all, and may not overlap another. Refused "
        "if the file has changed since you read it. Returns the diff.",
        {"path": _PATH, "edits": {"type": "array", "items": _EDIT}},
        {"encoding": _ENCODING},
    ),
    (
        "find",
        "Find paths on a host by glob. Obeys .gitignore.",
        {"pattern": _field("string", "*.py matches at any depth; src/**/*.py starts at path")},
        {"path": _DIRECTORY, "limit": _field("integer", "Default 1000"), "all": _ALL},
    ),
    (
        "grep",
        "Search a file or directory on a host. Returns path:line: text. Obeys .gitignore.",
        {"pattern": _field("string", "Regular expression")},
        {
            "path": _DIRECTORY,
            "glob": _field("string", "Only these files, such as *.py"),
            "ignore_case": _FLAG,
            "literal": _field("boolean", "The pattern is plain text"),
            "context": _field("integer", "Lines around each match"),
            "limit": _field("integer", "Default 100"),
            "all": _field("boolean", "Include ignored and binary files"),
        },
    ),
    (
        "ls",
        "List a directory on a host. Directories end in /.",
        {},
        {"path": _DIRECTORY, "limit": _field("integer", "Default 500")},
    ),
    (
        "forward",
        "Make a host's TCP port reachable on the user's machine. Returns its address there.",
        {"port": _field("integer")},
        {"local_port": _field("integer"), "stop": _FLAG},
    ),
    (
        "job",
        "Run a command detached on a host, so that it survives disconnection. start takes command "
        "and returns its first output. With tty, for a REPL, debugger or prompt: send types text "
        "and key_names and returns the output that follows, and screen shows the screen.",
        {"action": {"type": "string", "enum": list(JOB_METHODS)}},
        {
            "command": _TEXT,
            "job": _field("string", "Its name. Optional for start"),
            "cwd": _DIRECTORY,
            "tty": _field("boolean", "For start: give it a terminal"),
            "text": _field("string", "For send. Omit to get unread output"),
            "enter": _field("boolean", "Press Enter after text. Default true"),
            "key_names": {**_field("array", "Pressed last: C-c, Up, Escape..."), "items": _TEXT},
            "pattern": _field("string", "For start, send, wait: return at a line with this regex"),
            "offset": _field("integer", "For logs, wait: bytes from start, or if negative the end"),
            "port": _field("integer", "For wait: until it listens on this"),
            "timeout": _field("number", "For wait, send: seconds, after which the job runs on"),
        },
    ),
]


def _annotations(tool: str) -> types.ToolAnnotations:
    methods = JOB_METHODS.values() if tool == "job" else [tool]
    if all(METHODS[method].repeatable for method in methods):
        return types.ToolAnnotations(read_only_hint=True)
    return types.ToolAnnotations(read_only_hint=False, destructive_hint=True)


def tools(*, sudo: bool) -> list[types.Tool]:
    common = {"host": _field("string", "Omit for the default host")}
    if sudo:
        common["sudo"] = _field("boolean", "Act as root")
    on_host = [
        types.Tool(
            name=name,
            description=description,
            annotations=_annotations(name),
            input_schema=_object(required, optional | common),
        )
        for name, description, required, optional in _ON_HOST
    ]
    hosts = types.Tool(
        name="hosts",
        description="List the hosts that you may use, and the default.",
        annotations=_annotations("hosts"),
        input_schema=_object({}, {}),
    )
    return [*on_host, hosts]
