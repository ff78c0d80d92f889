import unittest

from cofferdam_sdk import Response, Retry, testing
from sink import MySink


class SinkTest(unittest.TestCase):
    def test_rows_are_posted_and_an_outage_is_retried(self):
        host, stage = testing.FakeHost(), testing.start(MySink, url=["https://api.example/rows"])
        stage.write([{"id": 1}], "token")
        self.assertEqual(host.requests[0].body, b'{"id":1}\n')

        host.on_http = lambda _: Response(503)
        with self.assertRaises(Retry):
            stage.write([{"id": 1}], "token")
