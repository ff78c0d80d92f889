// Turns lines such as `1,Ada` into rows.

import { Decoder, Reject, option, text } from "./cofferdam-sdk/index.js";

export class MyDecoder extends Decoder {
  static description = {
    name: "my_connector",
    version: "0.1.0",
    summary: "Reads an id and a name from each line",
    takes: { separator: option("string", "What stands between the id and the name.") },
    example: { options: { separator: "," }, messages: ["1,Ada", "2,Grace"] },
  };

  columns = { id: "int64 not null", name: "text not null" };

  /** @param {Uint8Array} message */
  decode(message) {
    const [id, ...name] = text(message).split(this.options.separator);
    if (!name.length) throw new Reject(`"${id}" has no separator`);
    if (!/^-?\d+$/.test(id)) throw new Reject(`"${id}" is not a number`, "id");
    return [{ id: BigInt(id), name: name.join(this.options.separator) }];
  }
}
