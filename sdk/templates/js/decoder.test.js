import assert from "node:assert/strict";
import { test } from "node:test";

import * as testing from "./cofferdam-sdk/testing.js";
import { MyDecoder } from "./decoder.js";

test("good lines become rows, and bad ones rejects", () => {
  const outcome = testing.decode(testing.start(MyDecoder, { separator: "," }), ["1,Ada", "x,Grace"]);
  assert.deepEqual(outcome.output, [{ id: 1n, name: "Ada" }]);
  assert.equal(outcome.rejects.get(1).column, "id");
});
