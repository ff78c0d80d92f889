import unittest

from cofferdam_sdk import testing
from decoder import MyDecoder


class DecoderTest(unittest.TestCase):
    def test_good_lines_become_rows_and_bad_ones_rejects(self):
        outcome = testing.decode(testing.start(MyDecoder, separator=","), ["1,Ada", "x,Grace"])
        self.assertEqual(outcome.output, [{"id": 1, "name": "Ada"}])
        self.assertEqual(list(outcome.rejects), [1])
