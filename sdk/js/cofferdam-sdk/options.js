// A connector's options. Each is a JSON Schema, and is required unless it has a `default`.

import { BadOption, Fatal } from "./errors.js";

/** @typedef {Record<string, any>} Option */

/** `more` is the rest of the schema, such as `default` or `enum`.
 * @param {string} type @param {string} description @param {Option} [more] @returns {Option} */
export const option = (type, description, more) => ({ type, description, ...more });

/** A service's address. The connector gets a list of URLs, once the user has allowed them.
 * @param {string} description @returns {Option} */
export const endpoint = (description) => ({
  type: ["string", "array"],
  description,
  "x-cofferdam": "endpoint",
});

/** Text that the connector must see itself. For HTTP, leave credentials to `allow.auth`.
 * @param {string} description */
export const secret = (description) => option("string", description, { "x-cofferdam": "secret" });

/** The user writes a path, and the connector gets the file's bytes. @param {string} description */
export const file = (description) => option("string", description, { "x-cofferdam": "file" });

/** @param {Record<string, Option>} properties */
export function schema(properties) {
  const required = Object.keys(properties).filter((name) => !("default" in properties[name]));
  return { type: "object", properties, required, additionalProperties: false };
}

/** @param {Record<string, Option>} declared @param {any} given */
export function resolve(declared, given) {
  if (typeOf(given) !== "object") throw new Fatal("the options must be keys and values");
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(declared, name));
  if (unknown !== undefined) throw new BadOption(unknown, `there is no option \`${unknown}\``);
  const resolved = Object.entries(declared).map(([name, option]) => {
    if (Object.hasOwn(given, name)) return [name, checked(name, option, given[name])];
    if ("default" in option) return [name, option.default];
    throw new BadOption(name, `\`${name}\` is missing`);
  });
  return Object.fromEntries(resolved);
}

/** @param {unknown} value */
const typeOf = (value) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);

/** @param {string} name @param {Option} option @param {any} value */
function checked(name, option, value) {
  /** @param {string} type */
  const fits = (type) => type === typeOf(value) || (type === "integer" && Number.isSafeInteger(value));
  if (option["x-cofferdam"] === "file") {
    if (typeof value?.base64 === "string")
      return Uint8Array.from(atob(value.base64), (letter) => letter.charCodeAt(0));
  } else if (option["x-cofferdam"] === "endpoint") {
    if (fits("array") && typeof value[0] === "string") return value;
  } else if ([option.type ?? typeOf(value)].flat().some(fits)) {
    return value;
  }
  throw new BadOption(name, `\`${name}\` has the wrong type`);
}
