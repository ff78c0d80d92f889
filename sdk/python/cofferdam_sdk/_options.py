"""A connector's options. Each is a JSON Schema, and is required unless it has a `default`."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from ._errors import BadOption, Fatal

Option = dict[str, Any]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def option(json_type: str, description: str, **more: object) -> Option:
    """`more` is the rest of the schema, such as `default` or `enum`."""
    return {"type": json_type, "description": description, **more}


def endpoint(description: str) -> Option:
    """A service's address. The connector gets a list of URLs, once the user has allowed them."""
    return {"type": ["string", "array"], "description": description, "x-cofferdam": "endpoint"}


def secret(description: str) -> Option:
    """Text that the connector must see itself. For HTTP, leave credentials to `allow.auth`."""
    return {"type": "string", "description": description, "x-cofferdam": "secret"}


def file(description: str) -> Option:
    """The user writes a path, and the connector gets the file's bytes."""
    return {"type": "string", "description": description, "x-cofferdam": "file"}


def schema(declared: Mapping[str, Option]) -> Option:
    required = [name for name, option in declared.items() if "default" not in option]
    return {"type": "object", "properties": declared, "required": required, "additionalProperties": False}


def resolve(declared: Mapping[str, Option], given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise Fatal("the options must be keys and values")
    if unknown := sorted(given.keys() - declared.keys()):
        raise BadOption(unknown[0], f"there is no option `{unknown[0]}`")
    resolved = {}
    for name, option in declared.items():
        if name not in given and "default" not in option:
            raise BadOption(name, f"`{name}` is missing")
        resolved[name] = _value(name, option, given[name]) if name in given else option["default"]
    return resolved


def _value(name: str, option: Option, value: Any) -> Any:
    types = option.get("type", list(_TYPES))
    match option.get("x-cofferdam"), value:
        case "file", {"base64": str(content)}:
            return b64decode(content)
        case "endpoint", [str(), *_]:
            return value
        case "file" | "endpoint", _:
            pass
        case _ if any(type(value) in _TYPES[each] for each in ([types] if isinstance(types, str) else types)):
            return value
    raise BadOption(name, f"`{name}` has the wrong type")
