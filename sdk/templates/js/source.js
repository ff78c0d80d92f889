// Follows a text file on a web server. Each line is a message, and the cursor counts the lines so far.

import { Fatal, Source, endpoint, http } from "./cofferdam-sdk/index.js";

export class MySource extends Source {
  static description = {
    name: "my_connector",
    version: "0.1.0",
    summary: "Follows a text file on a web server",
    takes: { url: endpoint("A text file that only grows.") },
    example: { options: { url: ["https://api.example/log"] }, replies: [{ body: "a\nb\n" }] },
  };

  poll(cursor = "0") {
    if (!/^\d+$/.test(cursor)) throw new Fatal("the stored cursor is not a count of lines");
    const sent = Number(cursor);
    // A line without its end may still be growing.
    const messages = http("GET", this.options.url[0]).requireSuccess().text().split("\n").slice(sent, -1);
    return { messages, cursor: String(sent + messages.length) };
  }
}
