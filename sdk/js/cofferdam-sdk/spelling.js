// Decimals, dates and times as exact text. A `Date` holds only milliseconds, and a number only 15 digits.

/** @typedef {import("./types.js").Field} Field */

const DAY_MILLIS = 86_400_000;
const MOMENT =
  /^((?:\d{4}|[+-]\d{6})-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(?:(Z)|([+-])([01]\d|2[0-3]):([0-5]\d))?$/;

/** @param {unknown} holds @returns {asserts holds} */
export function expect(holds) {
  if (!holds) throw new RangeError();
}

/** @param {Field} field @param {Uint8Array} bytes */
export function spellDecimal({ details: [, scale] }, bytes) {
  const unscaled = BigInt.asIntN(
    bytes.length * 8,
    bytes.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n),
  );
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return (unscaled < 0n ? "-" : "") + (scale ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

/** @param {Field} field @param {unknown} value @param {number} length */
export function readDecimal({ details: [precision, scale] }, value, length) {
  expect(typeof value === "string" || typeof value === "bigint" || Number.isSafeInteger(value));
  const parts = /^([+-]?)(\d+)(?:\.(\d+))?$/.exec(String(value));
  expect(parts);
  const size = scaled(parts[2], parts[3] ?? "", scale);
  expect(size < 10n ** BigInt(precision));
  const unscaled = parts[1] === "-" ? -size : size;
  return Uint8Array.from({ length }, (_, index) => Number((unscaled >> BigInt(8 * index)) & 255n));
}

/** @param {string} whole @param {string} fraction @param {number} scale */
function scaled(whole, fraction, scale) {
  expect(/^0*$/.test(fraction.slice(scale)));
  return BigInt(whole + fraction.slice(0, scale).padEnd(scale, "0"));
}

/** Stays a count if it lies beyond the years of a `Date`. @param {Field} field @param {bigint | number} count */
export function spellMoment({ kind, details }, count) {
  const digits = 3 * (details[0] ?? 0);
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((BigInt(count) % perSecond) + perSecond) % perSecond;
  const moment = new Date(
    Number((BigInt(count) - fraction) / perSecond) * (kind === "date" ? DAY_MILLIS : 1000),
  );
  if (Number.isNaN(moment.getTime())) return count;
  const [date, clock] = moment.toISOString().split(/[T.]/);
  const time = fraction ? `${clock}.${String(fraction).padStart(digits, "0")}` : clock;
  return { date, time, timestamp: `${date}T${time}Z`, local_timestamp: `${date}T${time}` }[kind];
}

/** @param {Field} field @param {string | Date} value */
export function readMoment({ kind, details }, value) {
  expect(typeof value === "string" || kind === "timestamp");
  const text = typeof value === "string" ? value : value.toISOString();
  const parts = MOMENT.exec(
    kind === "date" ? `${text}T00:00:00` : kind === "time" ? `1970-01-01T${text}` : text,
  );
  expect(parts);
  const [, date, clock, fraction, zulu, sign, hours, minutes] = parts;
  const moment = new Date(`${date}T${clock}Z`);
  // A `Date` takes 30 February for a day in March.
  expect(
    moment.toISOString().startsWith(`${date}T${clock}`) && Boolean(zulu ?? sign) === (kind === "timestamp"),
  );
  if (kind === "date") return moment.getTime() / DAY_MILLIS;
  const ahead = sign ? Number(sign + (Number(hours) * 3600 + Number(minutes) * 60)) : 0;
  const digits = 3 * details[0];
  return (
    BigInt(moment.getTime() / 1000 - ahead) * 10n ** BigInt(digits) + scaled("0", fraction ?? "", digits)
  );
}
