import assert from "node:assert/strict";
import { test } from "node:test";

import * as testing from "./cofferdam-sdk/testing.js";
import { MyTransform } from "./transform.js";

test("a row without a name is left out", () => {
  const stage = testing.start(MyTransform, { greeting: "Hello" });
  const outcome = testing.transform(stage, { id: "int64", name: "text" }, [
    { id: 1, name: "Ada" },
    { id: 2 },
  ]);
  assert.deepEqual(outcome.output, [{ id: 1n, text: "Hello, Ada" }]);
  assert.deepEqual(outcome.skipped, [1]);
});
