// Writes rows as lines such as `1,Ada`.

import { Encoder, Fatal, Reject, option } from "./cofferdam-sdk/index.js";

/** @import { Columns, Row } from "./cofferdam-sdk/index.js" */

export class MyEncoder extends Encoder {
  static description = {
    name: "my_connector",
    version: "0.1.0",
    summary: "Writes an id and a name on each line",
    takes: { separator: option("string", "What stands between the id and the name.") },
    example: { options: { separator: "," }, rows: [{ id: 1, name: "Ada" }] },
  };

  /** @param {Columns} columns */
  plan(columns) {
    if (!columns.id || !columns.name) throw new Fatal("it needs the columns `id` and `name`");
  }

  /** @param {Row} row */
  encode(row) {
    const empty = ["id", "name"].find((column) => row[column] === null);
    if (empty) throw new Reject("a line cannot hold a null", empty);
    return `${row.id}${this.options.separator}${row.name}`;
  }
}
