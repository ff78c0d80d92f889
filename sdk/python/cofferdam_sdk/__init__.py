"""Write a Cofferdam connector: subclass one of the roles in `connector.py`.

`cofferdam connector build` overwrites this folder with the SDK of the installed Cofferdam.
"""

from ._errors import BadOption, Fatal, Reject, Retry
from ._json import to_json
from ._options import endpoint, file, option, secret
from ._roles import Columns, Decoder, Encoder, Page, Row, Sink, Source, Transform
from .host import Response, Socket, http

__all__ = [
    "BadOption",
    "Columns",
    "Decoder",
    "Encoder",
    "Fatal",
    "Page",
    "Reject",
    "Response",
    "Retry",
    "Row",
    "Sink",
    "Socket",
    "Source",
    "Transform",
    "endpoint",
    "file",
    "http",
    "option",
    "secret",
    "to_json",
]
