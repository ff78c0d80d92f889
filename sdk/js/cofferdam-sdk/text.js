// Text and JSON, with nothing replaced or rounded.

import { Reject } from "./errors.js";

const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const encoder = new TextEncoder();
export const LONE_SURROGATE = /[\ud800-\udfff]/u;

/** Rejects the record if the bytes are not UTF-8. @param {Uint8Array} bytes */
export function text(bytes) {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new Reject("it is not UTF-8");
  }
}

/** @param {Uint8Array | string} value @returns {Uint8Array} */
export function asBytes(value) {
  if (value instanceof Uint8Array) return value;
  if (typeof value !== "string") throw new TypeError("expected a string or a Uint8Array");
  if (LONE_SURROGATE.test(value))
    throw new Reject("it has half of a surrogate pair, which UTF-8 cannot hold");
  return encoder.encode(value);
}

/** The toolchain's arrays belong to another realm, and so fail `instanceof`. @param {Uint8Array} bytes */
export const adopt = (bytes) => new Uint8Array(bytes);

/** @param {Uint8Array[]} parts */
export function concat(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let end = 0;
  for (const part of parts) {
    whole.set(part, end);
    end += part.length;
  }
  return whole;
}

/** Whether its own keys are all that it holds. @param {unknown} value */
export const isPlain = (value) =>
  typeof value === "object" &&
  value !== null &&
  [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** As `JSON.stringify`, but a bigint stays an exact number, bytes become base64, and what JSON would lose throws.
 * @param {any} value @returns {string} */
export function toJson(value) {
  if (typeof value === "bigint") return String(value);
  if (Object.is(value, -0)) return "-0";
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : `"${value}"`;
  if ((value ?? null) === null) return "null";
  if (typeof value === "string" || typeof value === "boolean") return JSON.stringify(value);
  if (value instanceof Date) return `"${value.toISOString()}"`;
  if (value instanceof Uint8Array)
    return `"${btoa(Array.from(value, (byte) => String.fromCharCode(byte)).join(""))}"`;
  if (typeof value.toJSON === "function") return toJson(value.toJSON());
  if (Array.isArray(value)) return `[${Array.from(value, toJson).join(",")}]`;
  if (!isPlain(value) && !(value instanceof Map))
    throw new TypeError(`JSON cannot hold a ${value.constructor?.name}`);
  const members = [...(value instanceof Map ? value : Object.entries(value))].map(([key, item]) => {
    const name = toJson(key);
    return `${name.startsWith('"') ? name : JSON.stringify(name)}:${toJson(item)}`;
  });
  return `{${members.join(",")}}`;
}
