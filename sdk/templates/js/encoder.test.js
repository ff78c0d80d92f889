import assert from "node:assert/strict";
import { test } from "node:test";

import { text } from "./cofferdam-sdk/index.js";
import * as testing from "./cofferdam-sdk/testing.js";
import { MyEncoder } from "./encoder.js";

test("a row without a name is rejected", () => {
  const encoder = testing.start(MyEncoder, { separator: "," });
  const outcome = testing.encode(encoder, { id: "int64", name: "text" }, [{ id: 1, name: "Ada" }, { id: 2 }]);
  assert.deepEqual(outcome.output.map(text), ["1,Ada"]);
  assert.equal(outcome.rejects.get(1).column, "name");
});
