// One class for each role. The host runs several instances, and may drop one between any two calls.
// Nothing here is async: a call to the host returns once it has its answer.

/** @typedef {Record<string, any>} Row */
/** Each column's name and type, such as `{ id: "int64 not null", tags: "list<text>" }`.
 * @typedef {Record<string, string>} Columns */
/** The cursor stands for the place after these messages: at most 64 KiB, and new if there are any. With `more`,
 * the host polls again at once.
 * @typedef {{ messages: (Uint8Array | string)[], cursor: string, more?: boolean }} Page */
/**
 * @typedef {object} Description
 * @property {string} name
 * @property {string} version
 * @property {string} summary
 * @property {Record<string, import("./options.js").Option>} [takes] Its options.
 * @property {string[]} [hosts] The addresses that it always needs. They grant nothing.
 * @property {object} [example] The options, input and replies that `connector test` tries it with.
 * @property {boolean} [filters] Whether a record may give no row.
 * @property {boolean} [ordered] For a sink: whether each write must finish before the next begins.
 */

/** @param {string} method @returns {never} */
function missing(method) {
  throw new TypeError(`the connector must have the method \`${method}\``);
}

export class Connector {
  /** @type {Description} */
  static description;

  /** Must not use the network. Throws `BadOption` for a value that it cannot take.
   * @param {Record<string, any>} options */
  constructor(options) {
    this.options = options;
  }
}

export class Source extends Connector {
  /** A cursor may come again, so polling must not consume anything in the service.
   * @param {string | undefined} _cursor @returns {Page} */
  poll(_cursor) {
    return missing("poll");
  }
}

/** A file is taken to have one message a line. */
export class Decoder extends Connector {
  /** @type {Columns} */
  columns = {};

  /** Throws `Reject` for a bad message. @param {Uint8Array} _message @returns {Iterable<Row>} */
  decode(_message) {
    return missing("decode");
  }
}

export class Transform extends Connector {
  /** The source's metadata that its rows should have too, such as `_key`. @type {string[]} */
  sourceColumns = [];

  /** The output's columns for such an input. Throws `Fatal` to refuse it. @param {Columns} columns */
  plan(columns) {
    return columns;
  }

  /** Throws `Reject` for a bad row. @param {Row} _row @returns {Iterable<Row>} */
  apply(_row) {
    return missing("apply");
  }
}

/** In a file, each message is a line. */
export class Encoder extends Connector {
  /** Throws `Fatal` to refuse such an input. @param {Columns} _columns */
  plan(_columns) {}

  /** What a file begins with. @param {Columns} _columns @returns {Uint8Array | string} */
  header(_columns) {
    return "";
  }

  /** Throws `Reject` for a bad row. @param {Row} _row @returns {Uint8Array | string} */
  encode(_row) {
    return missing("encode");
  }
}

export class Sink extends Connector {
  /** The most rows that `write` is given. */
  maxRows = 5000;

  /** Reaches the service before any data moves, and changes nothing there. */
  connect() {}

  /** Throws `Fatal` to refuse such an input. @param {Columns} _columns */
  plan(_columns) {}

  /** Returns once the rows are durable, with any that were refused, by their index. After an outage the same rows
   * come again, with the same token.
   * @param {Row[]} _rows @param {string} _token @returns {Map<number, import("./errors.js").Reject> | void} */
  write(_rows, _token) {
    return missing("write");
  }
}
