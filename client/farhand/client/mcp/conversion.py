"""Converting a model's argument of the wrong JSON type, where it can have only one meaning."""

import json
from contextlib import suppress
from typing import Any

_PYTHON_TYPES = {
    "array": (list,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "object": (dict,),
}


def converted(value: Any, schema: dict[str, Any]) -> Any:
    """A value that cannot be converted is returned as it is, for the daemon to refuse."""
    kind = schema["type"]
    if kind == "string":
        # 1.10 or true may have been spelled in several ways, and only a whole number in one.
        return str(value) if type(value) is int else value
    parsed = value
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value.lower() if kind == "boolean" else value)
    if kind == "integer" and isinstance(parsed, float) and parsed.is_integer():
        return int(parsed)
    if kind == "boolean" and type(parsed) is int and parsed in (0, 1):
        return bool(parsed)
    if kind == "array" and schema["items"]["type"] == "string" and not isinstance(parsed, list):
        parsed = [value]
    if kind == "array" and isinstance(parsed, dict):
        parsed = [parsed]
    if type(parsed) not in _PYTHON_TYPES[kind]:
        return value
    if kind == "array":
        return [converted(item, schema["items"]) for item in parsed]
    if kind == "object" and "properties" not in schema:  # variables, which null drops as "" does
        each = schema["additionalProperties"]
        return {k: "" if v is None else converted(v, each) for k, v in parsed.items()}
    if kind == "object":
        known = schema["properties"]
        return {k: converted(v, known[k]) if k in known else v for k, v in parsed.items()}
    return parsed
