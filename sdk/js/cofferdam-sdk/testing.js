// For unit tests: a fake host, and calls that treat a connector's output as the real one does.

import * as drive from "./drive.js";
import { Response, install } from "./host.js";
import { resolve } from "./options.js";
import { asBytes, concat } from "./text.js";
import { parse } from "./types.js";
import { reader, writer } from "./values.js";

/** @import { Request } from "./host.js" */
/** @import { Columns, Decoder, Description, Encoder, Row, Source, Transform } from "./roles.js" */

/** Becomes the host as it is made. Set `onHttp` and `onSocket` to answer. */
export class FakeHost {
  /** @type {Request[]} */
  requests = [];
  /** @type {(request: Request) => Response} */
  onHttp = () => new Response(200);
  /** Gives the reply to each write. @type {(bytes: Uint8Array) => Uint8Array | string} */
  onSocket = () => "";

  constructor() {
    /** @type {Uint8Array[][]} */
    const unread = [];
    install({
      http: (request) => (this.requests.push(request), this.onHttp(request)),
      connect: () => ({ id: unread.push([]) - 1, reused: false }),
      write: (id, bytes) => void unread[id].push(asBytes(this.onSocket(bytes))),
      read: (id) => concat(unread[id].splice(0)),
      close: (id) => void unread[id].splice(0),
    });
  }
}

/** Checks the options, and adds the defaults.
 * @template C @param {{ new (options: object): C, description: Description }} connector @param {object} options */
export const start = (connector, options = {}) =>
  new connector(resolve(connector.description.takes ?? {}, options));

/** @param {Columns} columns */
function asStored(columns) {
  const [write, read] = [writer(parse(columns)), reader(parse(columns))];
  return (/** @type {Row} */ row) => read(write(row));
}

/** @param {Decoder} decoder @param {(Uint8Array | string)[]} messages */
export const decode = (decoder, messages) =>
  drive.each(messages.map(asBytes), (message) => decoder.decode(message), asStored(decoder.columns));

/** @param {Transform} stage @param {Columns} columns @param {Row[]} rows */
export const transform = (stage, columns, rows) =>
  drive.each(rows.map(asStored(columns)), (row) => stage.apply(row), asStored(stage.plan(columns)));

/** @param {Encoder} encoder @param {Columns} columns @param {Row[]} rows */
export function encode(encoder, columns, rows) {
  encoder.plan(columns);
  return drive.encode(encoder, rows.map(asStored(columns)), false);
}

/** All the messages after the cursor, and the last cursor. @param {Source} source @param {string} [cursor] */
export function drain(source, cursor) {
  const pages = [source.poll(cursor)];
  while (pages[pages.length - 1].more) pages.push(source.poll(pages[pages.length - 1].cursor));
  return {
    messages: pages.flatMap((page) => page.messages.map(asBytes)),
    cursor: pages[pages.length - 1].cursor,
  };
}
