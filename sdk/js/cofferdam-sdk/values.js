// Between cells and the values that authors see. What a column cannot hold exactly is rejected.

import { ARRAYS, width } from "./columns.js";
import { Reject } from "./errors.js";
import { expect, readDecimal, readMoment, spellDecimal, spellMoment } from "./spelling.js";
import { asBytes, isPlain, text, toJson } from "./text.js";
import { TIMED, spell } from "./types.js";

/** @typedef {import("./types.js").Field} Field */
/** @typedef {(value: any) => any} Convert */

/** @param {Field} field @returns {Convert} */
export function reader(field) {
  const convert = readerOfValues(field);
  return field.nullable ? (cell) => (cell === null ? null : convert(cell)) : convert;
}

/** @param {Field} field @returns {Convert} */
function readerOfValues(field) {
  const children = field.children.map(reader);
  switch (field.kind) {
    case "text":
    case "json":
      return text;
    case "uuid":
      return (/** @type {Uint8Array} */ cell) => {
        const digits = Array.from(cell, (byte) => byte.toString(16).padStart(2, "0")).join("");
        return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
      };
    case "decimal":
      return (cell) => spellDecimal(field, cell);
    case "dictionary":
      return children[0];
    case "list":
      return (cell) => cell.map(children[0]);
    case "map":
      return (/** @type {any[][]} */ cell) => {
        /** @type {[unknown, unknown][]} */
        const pairs = cell.map(([key, value]) => [children[0](key), children[1](value)]);
        const map = new Map(pairs);
        // It stays a list of pairs if a `Map` would lose any.
        return map.size === pairs.length ? map : pairs;
      };
    case "struct":
      return (cell) =>
        Object.fromEntries(field.children.map(({ name }, index) => [name, children[index](cell[index])]));
    default:
      return field.kind === "date" || TIMED.includes(field.kind)
        ? (cell) => spellMoment(field, cell)
        : (cell) => cell;
  }
}

/** @param {Field} field @returns {Convert} */
export function writer(field) {
  const convert = writerOfValues(field);
  return (value) => {
    try {
      if ((value ?? null) !== null) return convert(value);
      expect(field.nullable);
      return null;
    } catch (error) {
      const inner = error instanceof Reject ? error : undefined;
      const wanted = field.name ? spell(field) : "a row, which is a plain object";
      const reason = inner?.message ?? `${shown(value).slice(0, 200)} does not fit ${wanted}`;
      throw new Reject(reason, [field.name, inner?.column].filter(Boolean).join(".") || undefined);
    }
  };
}

/** @param {any} value */
function shown(value) {
  try {
    return toJson(value);
  } catch {
    return `a ${value.constructor?.name}`;
  }
}

/** @param {(value: any) => unknown} holds @param {Convert} convert @returns {Convert} */
const where =
  (holds, convert = (value) => value) =>
  (value) => {
    expect(holds(value));
    return convert(value);
  };

/** @param {Field} field @returns {Convert} */
function writerOfValues(field) {
  const children = field.children.map(writer);
  const size = width(field);
  switch (field.kind) {
    case "null":
      return () => expect(false);
    case "boolean":
      return where((value) => typeof value === "boolean");
    case "text":
      return where((value) => typeof value === "string", asBytes);
    case "json":
      // A string is the document itself.
      return (value) => asBytes(typeof value === "string" ? (JSON.parse(value), value) : toJson(value));
    case "bytes":
    case "fixed_bytes":
      return where(
        (value) => value instanceof Uint8Array && value.length === (size ?? value.length),
        (value) => value.slice(),
      );
    case "uuid":
      return where(
        (value) => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(value),
        (value) => Uint8Array.from(value.match(/\w\w/g), (/** @type {string} */ pair) => parseInt(pair, 16)),
      );
    case "decimal":
      return (value) => readDecimal(field, value, size ?? 0);
    case "float32":
      return where(
        (value) =>
          typeof value === "number" && Number.isFinite(Math.fround(value)) === Number.isFinite(value),
      );
    case "float64":
      return where((value) => typeof value === "number");
    case "list":
      return where(Array.isArray, (value) => Array.from(value, children[0]));
    case "map":
      return where(
        (value) => isPlain(value) || value instanceof Map || Array.isArray(value),
        (value) => {
          const pairs = value instanceof Map || Array.isArray(value) ? [...value] : Object.entries(value);
          return pairs.map(
            where(
              (pair) => Array.isArray(pair) && pair.length === 2,
              (pair) => children.map((write, side) => write(pair[side])),
            ),
          );
        },
      );
    case "struct":
      return structWriter(
        field.children.map(({ name }) => name),
        children,
      );
    default:
      return integerWriter(field);
  }
}

/** @param {string[]} names @param {Convert[]} children @returns {Convert} */
function structWriter(names, children) {
  const known = new Set(names);
  return (value) => {
    expect(isPlain(value));
    for (const name of Object.keys(value)) {
      if (!known.has(name)) throw new Reject("it is not among the declared columns", name);
    }
    return names.map((name, index) => children[index](Object.hasOwn(value, name) ? value[name] : null));
  };
}

/** Dates and times are integers too. @param {Field} field @returns {Convert} */
function integerWriter(field) {
  const slot = new ARRAYS[field.kind](1);
  const asCell = typeof slot[0] === "bigint" ? BigInt : Number;
  const isMoment = field.kind === "date" || TIMED.includes(field.kind);
  const day = field.kind === "time" && 86_400n * 1000n ** BigInt(field.details[0]);
  return (value) => {
    const count =
      isMoment && (typeof value === "string" || value instanceof Date) ? readMoment(field, value) : value;
    // A larger number has lost digits already.
    expect(typeof count === "bigint" || Number.isSafeInteger(count));
    const cell = asCell(count);
    slot[0] = cell;
    expect(slot[0] === cell && (!day || (cell >= 0 && cell < day)));
    return cell;
  };
}
