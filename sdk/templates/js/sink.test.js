import assert from "node:assert/strict";
import { test } from "node:test";

import { Response, Retry, text } from "./cofferdam-sdk/index.js";
import * as testing from "./cofferdam-sdk/testing.js";
import { MySink } from "./sink.js";

test("rows are posted, and an outage is retried", () => {
  const host = new testing.FakeHost();
  const sink = testing.start(MySink, { url: ["https://api.example/rows"] });
  sink.write([{ id: 1n }], "token");
  assert.equal(text(host.requests[0].body), '{"id":1}\n');

  host.onHttp = () => new Response(503);
  assert.throws(() => sink.write([{ id: 1n }], "token"), Retry);
});
