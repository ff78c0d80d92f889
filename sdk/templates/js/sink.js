// Posts each write as JSON Lines. The host adds the credentials in the stage's `allow.auth`.

import { Sink, endpoint, http, toJson } from "./cofferdam-sdk/index.js";

/** @import { Row } from "./cofferdam-sdk/index.js" */

export class MySink extends Sink {
  static description = {
    name: "my_connector",
    version: "0.1.0",
    summary: "Posts rows as JSON Lines",
    takes: { url: endpoint("Where the rows are posted.") },
    example: { options: { url: ["https://api.example/rows"] } },
  };

  /** The source's position advances when this returns, so the rows must be safe by then.
   * @param {Row[]} rows @param {string} token */
  write(rows, token) {
    const body = rows.map((row) => `${toJson(row)}\n`).join("");
    const headers = { "content-type": "application/x-ndjson", "idempotency-key": token };
    http("POST", this.options.url[0], body, headers).requireSuccess();
  }
}
