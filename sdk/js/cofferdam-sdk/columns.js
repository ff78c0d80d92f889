// Between columns in Arrow's layout and arrays of cells. A cell is null, a boolean, a number, a bigint, bytes, or an
// array of cells: a list's items, a struct's fields, or a map's pairs.

import { adopt, concat } from "./text.js";

/** @typedef {import("./types.js").Field} Field */
/** @typedef {{ length: number, validity?: Uint8Array, offsets: ArrayLike<number>, values: Uint8Array }} Column */

/** @type {Record<string, any>} */
export const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
  date: Int32Array,
  time: BigInt64Array,
  timestamp: BigInt64Array,
  local_timestamp: BigInt64Array,
  dictionary: Uint32Array,
};
const NOTHING = new Uint8Array();
const JSON_NULL = new TextEncoder().encode("null");

/** Of the types whose cells are bytes of one length. @param {Field} field */
export function width({ kind, details }) {
  if (kind === "decimal") return details[0] <= 38 ? 16 : 32;
  return kind === "fixed_bytes" ? details[0] : kind === "uuid" ? 16 : undefined;
}

/** @param {Uint8Array} packed @param {number} index */
const bit = (packed, index) => ((packed[index >> 3] >> (index & 7)) & 1) === 1;

/** @param {unknown[]} bits */
function pack(bits) {
  const packed = new Uint8Array(Math.ceil(bits.length / 8));
  bits.forEach((isSet, index) => (packed[index >> 3] |= (isSet ? 1 : 0) << (index & 7)));
  return packed;
}

/** Takes the field's own column, and then its children's.
 * @param {Field} field @param {Iterator<Column>} columns @returns {any[]} */
export function read(field, columns) {
  /** @type {Column} */
  const { length, validity, offsets, values: given } = columns.next().value;
  const values = adopt(given);
  const children = field.children.map((child) => read(child, columns));
  const { kind } = field;
  const size = width(field);
  const numbers = kind in ARRAYS && new ARRAYS[kind](values.buffer, 0, length);
  const items = kind === "map" ? children[0].map((key, index) => [key, children[1][index]]) : children[0];
  const cells = new Array(length);
  for (let row = 0; row < length; row++) {
    if (kind === "null" || (validity && !bit(validity, row))) cells[row] = null;
    else if (numbers) cells[row] = items ? items[numbers[row]] : numbers[row];
    else if (size !== undefined) cells[row] = values.subarray(row * size, (row + 1) * size);
    else if (kind === "boolean") cells[row] = bit(values, row);
    else if (kind === "struct") cells[row] = children.map((child) => child[row]);
    else if (items) cells[row] = items.slice(offsets[row], offsets[row + 1]);
    else cells[row] = values.subarray(offsets[row], offsets[row + 1]);
  }
  return cells;
}

/** The field's own column, and then its children's. Under a null, a field that cannot be null is zero.
 * @param {Field} field @param {any[]} cells @returns {Column[]} */
export function write(field, cells) {
  const { kind, nullable, children } = field;
  const size = width(field);
  /** @type {Column} */
  const column = { length: cells.length, offsets: new Uint32Array(), values: NOTHING };
  if (nullable && kind !== "null" && cells.includes(null))
    column.validity = pack(cells.map((cell) => cell !== null));
  let inner = cells;
  if (kind in ARRAYS) {
    const numbers = new ARRAYS[kind](cells.length);
    cells.forEach((cell, row) => cell !== null && (numbers[row] = cell));
    column.values = new Uint8Array(numbers.buffer);
  } else if (size !== undefined) {
    column.values = concat(cells.map((cell) => cell ?? new Uint8Array(size)));
  } else if (kind === "boolean") {
    column.values = pack(cells);
  } else if (kind !== "null" && kind !== "struct") {
    const blank = children.length ? [] : kind === "json" && !nullable ? JSON_NULL : NOTHING;
    const parts = cells.map((cell) => cell ?? blank);
    const offsets = new Uint32Array(cells.length + 1);
    parts.forEach((part, row) => (offsets[row + 1] = offsets[row] + part.length));
    column.offsets = offsets;
    if (children.length) inner = parts.flat();
    else column.values = concat(parts);
  }
  /** @param {number} index */
  const cellsOf = (index) => (kind === "list" ? inner : inner.map((entry) => entry?.[index] ?? null));
  return [column, ...children.flatMap((child, index) => write(child, cellsOf(index)))];
}
