// Write a Cofferdam connector: export a class that extends one of the roles from `connector.js`.
// `cofferdam connector build` overwrites this folder with the SDK of the installed Cofferdam.

export { BadOption, Fatal, Reject, Retry } from "./errors.js";
export { Response, http, withSocket } from "./host.js";
export { endpoint, file, option, secret } from "./options.js";
export { Decoder, Encoder, Sink, Source, Transform } from "./roles.js";
export { text, toJson } from "./text.js";

/** @typedef {import("./roles.js").Columns} Columns */
/** @typedef {import("./roles.js").Page} Page */
/** @typedef {import("./roles.js").Row} Row */
