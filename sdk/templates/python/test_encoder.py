import unittest

from cofferdam_sdk import testing
from encoder import MyEncoder


class EncoderTest(unittest.TestCase):
    def test_a_row_without_a_name_is_rejected(self):
        encoder, rows = testing.start(MyEncoder, separator=","), [{"id": 1, "name": "Ada"}, {"id": 2}]
        outcome = testing.encode(encoder, {"id": "int64", "name": "text"}, rows)
        self.assertEqual(outcome.output, [b"1,Ada"])
        self.assertEqual(outcome.rejects[1].column, "name")
