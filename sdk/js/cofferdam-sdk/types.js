// Column types, as pipeline files spell them.

import { Fatal } from "./errors.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} kind
 * @property {boolean} nullable
 * @property {number[]} details A decimal's precision and scale, a width in bytes, or an index into `UNITS`.
 * @property {Field[]} children
 * @property {number} [id]
 * @property {[string, string][]} [metadata]
 */

const UNITS = ["s", "ms", "us", "ns"];
export const TIMED = ["time", "timestamp", "local_timestamp"];
const PLAIN = /^(null|boolean|u?int(8|16|32|64)|float(32|64)|text|json|bytes|uuid|date)$/;

/** A row is a struct. @param {Field[]} children @returns {Field} */
export const rowOf = (children) => ({ name: "", kind: "struct", nullable: false, details: [], children });

/** With each dictionary as its values. @param {Field} field @returns {Field} */
export function plain(field) {
  const { kind, details, children } = field.kind === "dictionary" ? plain(field.children[0]) : field;
  return { ...field, kind, details, children: children.map(plain) };
}

/** @param {Field} field @returns {string} */
export function spell(field) {
  const { kind, details, children, nullable } = plain(field);
  /** @param {Field} child */
  const named = (child) => `"${child.name.replaceAll('"', '""')}": ${spell(child)}`;
  let text = kind;
  if (kind === "struct" || children.length)
    text += `<${children.map(kind === "struct" ? named : spell).join(", ")}>`;
  else if (details.length) text += `(${TIMED.includes(kind) ? UNITS[details[0]] : details.join(",")})`;
  return nullable ? text : `${text} not null`;
}

/** @param {Field} row */
export const spellRow = (row) => Object.fromEntries(row.children.map((field) => [field.name, spell(field)]));

/** @param {Record<string, string>} columns */
export const parse = (columns) =>
  rowOf(Object.entries(columns).map(([name, text]) => parseColumn(name, text)));

/** @param {string} column @param {string} text */
function parseColumn(column, text) {
  const tokens = [...(text.match(/"(?:[^"]|"")*"|[^\s<>(),:"]+|\S/gu) ?? [])];
  const next = () => tokens.shift() ?? "";
  /** @param {string} token */
  const take = (token) => tokens[0]?.toLowerCase() === token && next() !== "";
  /** @param {boolean} holds */
  const expect = (holds) => {
    if (!holds) throw new Fatal(`the column \`${column}\` has the type \`${text}\`, which is not valid`);
  };

  /** @param {string} kind */
  function children(kind) {
    if (kind === "list") return [field("item")];
    if (kind === "map") {
      const key = { ...field("key"), nullable: false };
      expect(take(","));
      return [key, field("value")];
    }
    const fields = [];
    while (tokens[0] !== ">" && (!fields.length || take(","))) {
      const name = next();
      take(":");
      fields.push(field(name.startsWith('"') ? name.slice(1, -1).replaceAll('""', '"') : name));
    }
    return fields;
  }

  /** @param {string} name @returns {Field} */
  function field(name) {
    const kind = next().toLowerCase();
    const isTimed = TIMED.includes(kind);
    /** @type {Field} */
    const parsed = {
      name,
      kind,
      nullable: true,
      details: isTimed ? [UNITS.indexOf("us")] : [],
      children: [],
    };
    if ((isTimed || kind === "decimal" || kind === "fixed_bytes") && take("(")) {
      parsed.details = [isTimed ? UNITS.indexOf(next()) : Number(next())];
      if (kind === "decimal") parsed.details.push(take(",") ? Number(next()) : 0);
      expect(take(")") && parsed.details.every((detail) => Number.isInteger(detail) && detail >= 0));
    } else if (["list", "map", "struct"].includes(kind)) {
      expect(take("<"));
      parsed.children = children(kind);
      expect(take(">"));
    } else {
      expect(isTimed || PLAIN.test(kind));
    }
    parsed.nullable = !take("not");
    expect(parsed.nullable || take("null"));
    return parsed;
  }

  const whole = field(column);
  expect(tokens.length === 0);
  return whole;
}
