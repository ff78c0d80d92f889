// Hides all but the last few characters of some columns, such as card numbers.

import { BadOption, Transform, option } from "./cofferdam-sdk/index.js";

/** @import { Columns, Row } from "./cofferdam-sdk/index.js" */

export class Mask extends Transform {
  static description = {
    name: "mask",
    version: "1.0.0",
    summary: "Hides all but the end of some text columns",
    takes: {
      columns: option("array", "The columns to hide.", { items: { type: "string" } }),
      keep: option("integer", "How many characters stay, if there are at least twice as many.", {
        default: 4,
      }),
    },
    example: {
      options: { columns: ["card"] },
      rows: [{ card: "1234 5678 9012 3456", total: 12 }, { total: 3 }],
    },
  };

  /** A misspelt name must not leave a column in the open. @param {Columns} columns */
  plan(columns) {
    for (const name of this.options.columns) {
      if (!/^text\b/.test(columns[name]))
        throw new BadOption("columns", `the rows have no text column \`${name}\``);
    }
    return columns;
  }

  /** @param {Row} row */
  apply(row) {
    for (const name of this.options.columns.filter((/** @type {string} */ name) => row[name] !== null)) {
      const letters = [...row[name]];
      const hidden = letters.length - (letters.length >= 2 * this.options.keep ? this.options.keep : 0);
      row[name] = letters.fill("*", 0, hidden).join("");
    }
    return [row];
  }
}
