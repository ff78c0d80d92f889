// Greets each name, and leaves out the rows that have none.

import { Fatal, Transform, option } from "./cofferdam-sdk/index.js";

/** @import { Columns, Row } from "./cofferdam-sdk/index.js" */

export class MyTransform extends Transform {
  static description = {
    name: "my_connector",
    version: "0.1.0",
    summary: "Greets each name",
    takes: { greeting: option("string", "What stands before each name.") },
    filters: true,
    example: { options: { greeting: "Hello" }, rows: [{ id: 1, name: "Ada" }, { id: 2 }] },
  };

  /** @param {Columns} columns */
  plan(columns) {
    if (!columns.id || !columns.name) throw new Fatal("it needs the columns `id` and `name`");
    return { id: columns.id, text: "text not null" };
  }

  /** @param {Row} row */
  apply(row) {
    return row.name === null ? [] : [{ id: row.id, text: `${this.options.greeting}, ${row.name}` }];
  }
}
