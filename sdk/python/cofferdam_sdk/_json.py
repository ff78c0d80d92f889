"""Rows as JSON, with nothing rounded."""

import json
import math
from base64 import b64encode
from datetime import date, time
from decimal import Decimal
from uuid import UUID


def to_json(value: object) -> str:
    """Decimals stay exact numbers, bytes become base64, and times ISO 8601."""
    match value:
        case float() if not math.isfinite(value):
            return f'"{json.dumps(value)}"'
        case None | str() | int() | float():
            return json.dumps(value, ensure_ascii=False)
        case dict():
            return "{" + ",".join(f"{_key(key)}:{to_json(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(to_json, value)) + "]"
        case Decimal():
            return f"{value:f}"
        case bytes():
            return f'"{b64encode(value).decode()}"'
        case date() | time():
            return f'"{value.isoformat().replace("+00:00", "Z")}"'
        case UUID():
            return f'"{value}"'
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _key(key: object) -> str:
    text = to_json(key)
    return text if text.startswith('"') else json.dumps(text)
