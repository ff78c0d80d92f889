// Calls a connector record by record, and keeps the account that the host asks for.

import { Reject } from "./errors.js";
import { asBytes, concat } from "./text.js";

/** `origins` has, for each of the output, the index of the record that gave it.
 * @typedef {{ output: any[], origins: number[], rejects: Map<number, Reject>, skipped: number[] }} Outcome */

const LINE_FEED = Uint8Array.of(10);

/** A promise would count as done before it is. @template T @param {T} result */
export function settled(result) {
  if (result instanceof Promise) throw new TypeError("a connector's methods cannot be async");
  return result;
}

/** A record that is rejected gives nothing, whatever it gave before that.
 * @param {any[]} records @param {(record: any) => Iterable<any>} process @param {(item: any) => any} convert */
export function each(records, process, convert) {
  /** @type {Outcome} */
  const outcome = { output: [], origins: [], rejects: new Map(), skipped: [] };
  records.forEach((record, index) => {
    const before = outcome.output.length;
    try {
      const given = settled(process(record));
      if (!given?.[Symbol.iterator]) throw new TypeError("give rows as an array, or with `yield`");
      for (const item of given) {
        outcome.output.push(convert(item));
        outcome.origins.push(index);
      }
      if (outcome.output.length === before) outcome.skipped.push(index);
    } catch (error) {
      if (!(error instanceof Reject)) throw error;
      outcome.output.length = outcome.origins.length = before;
      outcome.rejects.set(index, error);
    }
  });
  return outcome;
}

/** @param {import("./roles.js").Encoder} encoder @param {object[]} rows @param {boolean} asLines */
export function encode(encoder, rows, asLines) {
  /** @param {Uint8Array | string} encoded */
  const finish = (encoded) => {
    const message = asBytes(settled(encoded));
    if (!asLines) return message.slice();
    if (message.includes(10) || message.at(-1) === 13) {
      throw new Reject("it has a line break, which a line of a file cannot hold");
    }
    return concat([message, LINE_FEED]);
  };
  return each(rows, (row) => [encoder.encode(row)], finish);
}
