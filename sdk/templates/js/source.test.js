import assert from "node:assert/strict";
import { test } from "node:test";

import { Response, text } from "./cofferdam-sdk/index.js";
import * as testing from "./cofferdam-sdk/testing.js";
import { MySource } from "./source.js";

test("a cursor leads to the new lines", () => {
  const host = new testing.FakeHost();
  const source = testing.start(MySource, { url: ["https://api.example/log"] });
  host.onHttp = () => new Response(200, "one\ntw");
  const { messages, cursor } = testing.drain(source);
  assert.deepEqual(messages.map(text), ["one"]);

  host.onHttp = () => new Response(200, "one\ntwo\n");
  assert.deepEqual(testing.drain(source, cursor).messages.map(text), ["two"]);
});
