import unittest

from cofferdam_sdk import testing
from transform import MyTransform


class TransformTest(unittest.TestCase):
    def test_a_row_without_a_name_is_left_out(self):
        stage, rows = testing.start(MyTransform, greeting="Hello"), [{"id": 1, "name": "Ada"}, {"id": 2}]
        outcome = testing.transform(stage, {"id": "int64", "name": "text"}, rows)
        self.assertEqual(outcome.output, [{"id": 1, "text": "Hello, Ada"}])
        self.assertEqual(outcome.skipped, [1])
