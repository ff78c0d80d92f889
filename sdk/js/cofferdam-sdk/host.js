// What a connector can ask of the host. `console.log` goes to the host's log.

import { Fatal, Retry } from "./errors.js";
import { asBytes } from "./text.js";

/** @typedef {{ method: string, url: string, headers: Record<string, string>, body: Uint8Array }} Request */
/**
 * @typedef {object} Host
 * @property {(request: Request) => Response} http
 * @property {(address: string) => { id: number, reused: boolean }} connect
 * @property {(id: number, bytes: Uint8Array) => void} write
 * @property {(id: number) => Uint8Array} read
 * @property {(id: number, reuse: boolean) => void} close
 */
/** One that is reused has had its greeting. `read` waits for at least one byte; none means that the peer has closed.
 * @typedef {{ isReused: boolean, write(bytes: Uint8Array | string): void, read(): Uint8Array }} Socket */

export class Response {
  /** The headers' names are in lower case. The values of a repeated one are joined by commas.
   * @param {number} status @param {Uint8Array | string} body @param {Map<string, string>} headers */
  constructor(status, body = "", headers = new Map()) {
    this.status = status;
    this.body = asBytes(body);
    this.headers = headers;
  }

  text() {
    return new TextDecoder("utf-8", { fatal: true }).decode(this.body);
  }

  json() {
    return JSON.parse(this.text());
  }

  /** Passes a 2xx. A status that waiting may mend throws `Retry`, and any other `Fatal`. */
  requireSuccess() {
    if (this.status >= 200 && this.status < 300) return this;
    const complaint =
      `the server answers ${this.status} ${new TextDecoder().decode(this.body.slice(0, 300))}`.trim();
    if ([401, 403].includes(this.status)) throw new Fatal(`${complaint}; check the stage's \`allow.auth\``);
    throw [408, 425, 429].includes(this.status) || this.status >= 500
      ? new Retry(complaint)
      : new Fatal(complaint);
  }
}

/** @type {Host | undefined} */
let installed;

/** @param {Host} host */
export function install(host) {
  installed = host;
}

function host() {
  if (!installed) throw new Fatal("there is no host; in a test, make a `FakeHost`");
  return installed;
}

/** Any status is a response. The address must be in the stage's `allow.hosts`.
 * @param {string} method @param {string} url @param {Uint8Array | string} body
 * @param {Record<string, string>} headers */
export function http(method, url, body = "", headers = {}) {
  return host().http({ method, url, headers, body: asBytes(body) });
}

/** Lends a byte stream to `tcp://HOST:PORT` or `tls://HOST:PORT`. Unless `use` throws, the connection then goes to
 * the pool, so no reply may be outstanding.
 * @template T @param {string} address @param {(socket: Socket) => T} use */
export function withSocket(address, use) {
  const { id, reused } = host().connect(address);
  let reuse = false;
  try {
    const result = use({
      isReused: reused,
      write: (bytes) => host().write(id, asBytes(bytes)),
      read: () => host().read(id),
    });
    reuse = true;
    return result;
  } finally {
    host().close(id, reuse);
  }
}
