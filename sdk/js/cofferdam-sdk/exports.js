// The contract's roles, on top of an author's classes.

import * as columns from "./columns.js";
import * as contract from "./contract.js";
import { each, encode, settled } from "./drive.js";
import { Fatal, Reject } from "./errors.js";
import * as lines from "./lines.js";
import * as options from "./options.js";
import { Decoder, Encoder, Sink, Source, Transform } from "./roles.js";
import { asBytes, concat } from "./text.js";
import { parse, plain, rowOf, spell, spellRow } from "./types.js";
import { writer } from "./values.js";

/** @typedef {(connector: any) => Record<string, Function>} Adapter */

/** Asks again when the schema changes, so that what `plan` has noted fits the rows that follow.
 * @template T @param {(given: import("./types.js").Field) => T} plan */
function planner(plan) {
  /** @type {{ tag: number, result: T } | undefined} */
  let last;
  return (/** @type {number} */ tag) => {
    if (last?.tag !== tag) {
      last = undefined;
      last = { tag, result: settled(plan(contract.resolve(tag))) };
    }
    return last.result;
  };
}

/** @type {Adapter} */
function source(/** @type {Source} */ connector) {
  return {
    poll(/** @type {string | undefined} */ cursor) {
      const page = settled(connector.poll(cursor));
      if (typeof page.cursor !== "string") throw new TypeError("a page's cursor must be a string");
      return {
        messages: contract.messagesOut(page.messages.map(asBytes)),
        cursor: page.cursor,
        more: !!page.more,
      };
    },
  };
}

/** @type {Adapter} */
function decoder(/** @type {Decoder} */ connector) {
  const row = parse(connector.columns);
  const [tag, write] = [contract.intern(row), writer(row)];
  /** @param {Uint8Array[]} messages */
  const decode = (messages) =>
    contract.rowsOut(
      row,
      tag,
      each(messages, (message) => connector.decode(message), write),
    );
  let split = lines.splitter(0);
  return {
    opened: () => tag,
    decode: (/** @type {any} */ input) => decode(columns.read(contract.BYTES, [input.values].values())),
    beginFile(/** @type {number} */ chunkBytes) {
      split = lines.splitter(chunkBytes);
      return "none";
    },
    split: (/** @type {Uint8Array} */ bytes, /** @type {boolean} */ last) => split(bytes, last),
    decodeChunk: (/** @type {lines.Chunk} */ chunk, /** @type {Uint8Array} */ bytes) =>
      decode(lines.ofChunk(chunk, bytes)),
    originals(
      /** @type {lines.Chunk} */ chunk,
      /** @type {Uint8Array} */ bytes,
      /** @type {Uint32Array} */ records,
    ) {
      const all = lines.ofChunk(chunk, bytes);
      return Array.from(records, (record) => all[record].slice());
    },
  };
}

/** @type {Adapter} */
function transform(/** @type {Transform} */ connector) {
  const plan = planner((given) => {
    // A column that passes through keeps its id and metadata.
    const own = given.children.filter(({ metadata = [] }) =>
      metadata.every(([key]) => key !== "cofferdam.source"),
    );
    const kept = new Map(own.map((field) => [`${spell(field)} ${field.name}`, plain(field)]));
    const planned = parse(settled(connector.plan(spellRow(given)))).children;
    const row = rowOf(planned.map((field) => kept.get(`${spell(field)} ${field.name}`) ?? field));
    return { row, tag: contract.intern(row), write: writer(row) };
  });
  return {
    opened: () => connector.sourceColumns,
    plan: (/** @type {any} */ shape) => ({ kind: "rows", schema: plan(shape.schema).tag }),
    apply(/** @type {any} */ { val: rows }) {
      const { row, tag, write } = plan(rows.schema);
      return contract.rowsOut(
        row,
        tag,
        each(contract.rowsIn(rows), (input) => connector.apply(input), write),
      );
    },
  };
}

/** @type {Adapter} */
function encoder(/** @type {Encoder} */ connector) {
  const plan = planner((given) => connector.plan(spellRow(given)));
  /** @param {any} payload @param {boolean} asLines */
  function encodeRows({ val: rows }, asLines) {
    plan(rows.schema);
    return encode(connector, contract.rowsIn(rows), asLines);
  }
  return {
    plan(/** @type {any} */ shape) {
      plan(shape.schema);
      return { output: { kind: "raw" } };
    },
    encodeMessages(/** @type {any} */ payload) {
      const outcome = encodeRows(payload, false);
      return contract.outcomeOut({ tag: "raw", val: contract.messagesOut(outcome.output) }, outcome);
    },
    fileHeader(/** @type {any} */ shape) {
      plan(shape.schema);
      return asBytes(settled(connector.header(spellRow(contract.resolve(shape.schema)))));
    },
    encodeBlock(/** @type {any} */ payload) {
      const { output, rejects } = encodeRows(payload, true);
      return { bytes: concat(output), records: output.length, rejects: contract.rejectsOut(rejects) };
    },
  };
}

/** @type {Adapter} */
function sink(/** @type {Sink} */ connector) {
  const plan = planner((given) => connector.plan(spellRow(given)));
  /** @param {string} token */
  const begun = (token) => ({
    token,
    schema: -1,
    sent: 0,
    rows: /** @type {object[]} */ ([]),
    rejects: new Map(),
  });
  let write = begun("");
  function flush() {
    const { token, sent, rows } = write;
    write = { ...write, sent: sent + rows.length, rows: [] };
    const rejects = (rows.length && settled(connector.write(rows, `${token}-${sent}`))) || new Map();
    if (!(rejects instanceof Map) || ![...rejects.values()].every((each) => each instanceof Reject)) {
      throw new TypeError("`write` returns nothing, or a `Map` from a row's index to a `Reject`");
    }
    for (const [index, reject] of rejects) {
      if (!(index >= 0 && sent + index < write.sent))
        throw new RangeError(`the write has no row ${index} to reject`);
      write.rejects.set(sent + index, reject);
    }
  }
  return {
    connect: () => void settled(connector.connect()),
    plan: (/** @type {any} */ shape) => void plan(shape.schema),
    begin: (/** @type {unknown} */ _ranges, /** @type {string} */ token) => void (write = begun(token)),
    push(/** @type {any} */ { val: rows }) {
      if (rows.schema !== write.schema) flush();
      write.schema = rows.schema;
      plan(rows.schema);
      for (const row of contract.rowsIn(rows)) {
        if (write.rows.push(row) >= connector.maxRows) flush();
      }
    },
    finish() {
      flush();
      return { written: write.sent - write.rejects.size, rejects: contract.rejectsOut(write.rejects) };
    },
  };
}

/** Each role's class, adapter, the kinds that it takes and gives, and its functions beside `describe` and `open`.
 * @type {Record<string, [Function, Adapter, string[], string[], string]>} */
const ROLES = {
  source: [Source, source, [], ["raw"], "poll"],
  decoder: [
    Decoder,
    decoder,
    ["raw"],
    ["rows"],
    "decode beginFile lookAhead split decodeChunk originals openFile readPiece",
  ],
  transform: [Transform, transform, ["rows"], ["rows"], "plan apply"],
  encoder: [
    Encoder,
    encoder,
    ["rows"],
    ["raw"],
    "plan encodeMessages fileHeader encodeBlock encodeGroup fileFooter",
  ],
  sink: [Sink, sink, ["rows"], [], "connect plan begin push finish"],
};

/** Gives what makes the toolchain's export of a role, around the module's one class of that role.
 * @param {Record<string, any>} module @param {Record<string, any>} interfaces */
export function exporter(module, interfaces) {
  contract.bind(interfaces);
  return (/** @type {string} */ role) => {
    const [base, adapt, accepts, produces, names] = ROLES[role];
    const classes = [...new Set(Object.values(module))].filter((each) => each?.prototype instanceof base);
    if (classes.length !== 1 || !classes[0].description) {
      throw new TypeError(
        `connector.js must export one class that extends ${base.name}, with a static \`description\``,
      );
    }
    const {
      name,
      version,
      summary,
      takes = {},
      hosts,
      example,
      filters = false,
      ordered = false,
    } = classes[0].description;
    /** @type {Record<string, Function>} */
    let adapted = {};
    /** @type {Record<string, Function>} */
    const functions = {
      describe() {
        const optionsSchema = JSON.stringify({
          ...options.schema(takes),
          "x-cofferdam-hosts": hosts,
          "x-cofferdam-example": example,
        });
        return {
          name,
          version,
          summary,
          optionsSchema,
          accepts,
          produces,
          filters,
          ordered,
          readsMetadata: false,
          indexed: false,
        };
      },
      open(/** @type {string} */ given) {
        adapted = adapt(new classes[0](options.resolve(takes, JSON.parse(given))));
        return adapted.opened?.();
      },
    };
    for (const own of names.split(" ")) {
      functions[own] = (/** @type {unknown[]} */ ...values) => {
        if (!adapted[own]) throw new Fatal(`this ${role} has no use for \`${own}\``);
        return adapted[own](...values);
      };
    }
    return Object.fromEntries(
      Object.entries(functions).map(([own, method]) => [own, contract.guarded(method)]),
    );
  };
}
