"""Turns lines such as `1,Ada` into rows."""

from collections.abc import Iterator

from cofferdam_sdk import Decoder, Reject, Row, option


class MyDecoder(Decoder):
    name, version, summary = "my_connector", "0.1.0", "Reads an id and a name from each line"
    takes = {"separator": option("string", "What stands between the id and the name.")}
    columns = {"id": "int64 not null", "name": "text not null"}
    example = {"options": {"separator": ","}, "messages": ["1,Ada", "2,Grace"]}

    def decode(self, message: bytes) -> Iterator[Row]:
        try:
            number, name = message.decode().split(self.options["separator"], 1)
            yield {"id": int(number), "name": name}
        except ValueError:
            raise Reject(f"{message!r} is not a number, the separator and a name") from None
