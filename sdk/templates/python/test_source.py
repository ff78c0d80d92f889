import unittest

from cofferdam_sdk import Response, testing
from source import MySource


class SourceTest(unittest.TestCase):
    def test_a_cursor_leads_to_the_new_lines(self):
        host, stage = testing.FakeHost(), testing.start(MySource, url=["https://api.example/log"])
        host.on_http = lambda _: Response(200, b"one\ntw")
        messages, cursor = testing.drain(stage)
        self.assertEqual(messages, [b"one"])

        host.on_http = lambda _: Response(200, b"one\ntwo\n")
        self.assertEqual(testing.drain(stage, cursor)[0], [b"two"])
