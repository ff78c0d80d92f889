// A transform that passes its rows on after a `deed`, and a sink that talks over a socket.

import {
  Reject,
  Sink,
  Transform,
  endpoint,
  option,
  text,
  toJson,
  withSocket,
} from "./cofferdam-sdk/index.js";

function stumble() {
  throw new RangeError("this row is too much for me");
}

export class Script extends Transform {
  static description = {
    name: "script",
    version: "1.0.0",
    summary: "Passes rows on",
    takes: { deed: option("string", "", { default: "" }) },
  };

  apply(row) {
    const { deed } = this.options;
    if (deed === "throw") stumble();
    while (deed === "spin");
    if (deed === "print") console.log("hello from the script");
    return [deed === "set" ? { ...row, ...JSON.parse(row.change) } : row];
  }
}

export class Talker extends Sink {
  static description = {
    name: "script",
    version: "1.0.0",
    summary: "Sends each row, and reads one byte for it",
    takes: { address: endpoint("") },
  };

  maxRows = 2;

  write(rows) {
    const replies = withSocket(this.options.address[0], (socket) =>
      rows.map((row) => (socket.write(`${toJson(row)}\n`), text(socket.read()))),
    );
    return new Map(
      replies.flatMap((reply, index) =>
        reply === "+" ? [] : [[index, new Reject("the server refused it")]],
      ),
    );
  }
}
