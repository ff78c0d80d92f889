// Between the SDK's types and the contract's, as the toolchain spells them.

import * as columns from "./columns.js";
import { BadOption, Fatal, Reject, Retry } from "./errors.js";
import { Response, install } from "./host.js";
import { LONE_SURROGATE, adopt } from "./text.js";
import { TIMED, rowOf } from "./types.js";
import { reader } from "./values.js";

/** @typedef {import("./types.js").Field} Field */
/** @typedef {import("./drive.js").Outcome} Outcome */

const UNITS = ["second", "milli", "micro", "nano"];
/** @type {Field} */
export const BYTES = { name: "value", kind: "bytes", nullable: true, details: [], children: [] };

/** The contract's interfaces, by name. @type {Record<string, any>} */
let imports = {};

/** @param {string} capability @param {string} name @param {unknown[]} values */
function call(capability, name, ...values) {
  if (!imports[capability]) throw new Fatal(`add \`${capability}\` to \`capabilities\` in connector.yaml`);
  try {
    return imports[capability][name](...values);
  } catch (/** @type {any} */ error) {
    if (!error.payload) throw error;
    throw error.payload.tag === "retry" ? new Retry(error.payload.val) : new Fatal(error.payload.val);
  }
}

/** @param {Record<string, any>} interfaces */
export function bind(interfaces) {
  imports = interfaces;
  globalThis.fetch = () => {
    throw new TypeError("a connector has no `fetch`; use the SDK's `http`");
  };
  install({
    http(request) {
      const reply = call("http", "send", { ...request, headers: Object.entries(request.headers) });
      const headers = new Map();
      for (const [name, value] of reply.headers) {
        headers.set(name, headers.has(name) ? `${headers.get(name)}, ${value}` : value);
      }
      return new Response(reply.status, adopt(reply.body), headers);
    },
    connect: (address) => call("socket", "connect", address),
    write: (id, bytes) => call("socket", "write", id, bytes),
    read: (id) => adopt(call("socket", "read", id)),
    close: (id, reuse) => call("socket", "close", id, reuse),
  });
}

/** @param {string} text */
const whole = (text) => text.replace(new RegExp(LONE_SURROGATE, "gu"), "\ufffd");

/** Turns exceptions into the contract's errors, or into a crash with a backtrace. @param {Function} method */
export function guarded(method) {
  return (/** @type {unknown[]} */ ...values) => {
    try {
      return method(...values);
    } catch (/** @type {any} */ error) {
      const message = whole(String(error?.message));
      if (error instanceof Retry) throw { tag: "retry", val: message };
      if (error instanceof Fatal) throw { tag: "fatal", val: message };
      const advice = "this `Reject` names no record; a sink returns its rejects by index";
      if (error instanceof Reject) throw { tag: "fatal", val: `${message} (${advice})` };
      if (error instanceof BadOption) throw { tag: "bad-option", val: { path: [error.option], message } };
      const frames = [...String(error?.stack).matchAll(/^(.*)@(.*):(\d+):\d+$/gm)]
        .filter(([, , file]) => !/cofferdam-sdk|initializer/.test(file))
        .map(
          ([, name, file, line]) =>
            `\nin ${name || "an unnamed function"} (${file.split("/").pop()}, line ${line})`,
        );
      imports.log.log(
        "panic",
        whole(`${error}${frames.join("") || "\nin the SDK, with what the connector gave it"}`),
      );
      throw error;
    }
  };
}

/** @type {Map<number, Field>} */
const resolved = new Map();

/** A row is a struct. @param {number} tag */
export function resolve(tag) {
  const known = resolved.get(tag);
  if (known) return known;
  const row = rowOf([]);
  /** @type {Field[]} */
  const fields = [];
  for (const { name, dataType, nullable, parent, id, metadata } of call("schemas", "resolve", tag).val
    .fields) {
    const [kind, detail] = [dataType.tag.replace("-", "_"), dataType.val];
    let details = detail === undefined ? [] : [TIMED.includes(kind) ? UNITS.indexOf(detail) : detail];
    if (kind === "decimal") details = [detail.precision, detail.scale];
    fields.push({ name, kind, nullable, details, children: [], id, metadata });
    (fields[parent] ?? row).children.push(fields[fields.length - 1]);
  }
  resolved.set(tag, row);
  return row;
}

/** @param {Field} row @returns {number} */
export function intern(row) {
  /** @type {object[]} */
  const fields = [];
  /** @param {Field} field @param {number | undefined} parent */
  function add({ name, kind, nullable, details, children, id, metadata = [] }, parent) {
    const decimal = kind === "decimal" && { precision: details[0], scale: details[1] };
    const dataType = {
      tag: kind.replace("_", "-"),
      val: decimal || (TIMED.includes(kind) ? UNITS[details[0]] : details[0]),
    };
    const index = fields.push({ name, dataType, nullable, parent, id, metadata }) - 1;
    children.forEach((child) => add(child, index));
  }
  row.children.forEach((column) => add(column, undefined));
  return call("schemas", "intern", { tag: "rows", val: { fields, metadata: [] } });
}

/** @param {{ schema: number, count: number, columns: columns.Column[] }} rows */
export function rowsIn(rows) {
  const row = resolve(rows.schema);
  const own = { length: rows.count, offsets: [], values: new Uint8Array() };
  return columns.read(row, [own, ...rows.columns].values()).map(reader(row));
}

/** @param {Uint8Array[]} messages */
export const messagesOut = (messages) => ({ values: columns.write(BYTES, messages)[0] });

/** @param {Field} row @param {number} schema @param {Outcome} outcome */
export function rowsOut(row, schema, outcome) {
  const val = { schema, count: outcome.output.length, columns: columns.write(row, outcome.output).slice(1) };
  return outcomeOut({ tag: "rows", val }, outcome);
}

/** @param {object} payload @param {Outcome} outcome */
export function outcomeOut(payload, { origins, rejects, skipped }) {
  const batches = [{ payload, origins: Uint32Array.from(origins) }];
  return { batches, rejects: rejectsOut(rejects), skipped: Uint32Array.from(skipped) };
}

/** @param {Map<number, Reject>} rejects */
export function rejectsOut(rejects) {
  const ordered = [...rejects].sort(([a], [b]) => a - b);
  return ordered.map(([index, { column, message }]) => ({
    index,
    column: column && whole(column),
    reason: whole(message),
  }));
}
