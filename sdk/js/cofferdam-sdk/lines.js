// Splits a file of lines into chunks.

import { Fatal } from "./errors.js";
import { adopt } from "./text.js";

/** @typedef {{ bytes: number, records: number, firstLine: bigint, lines: Uint32Array, context: Uint8Array }} Chunk */

const MAX_LINE_BYTES = 64 << 20;
// An interpreter must get through a chunk within the deadline, however short the lines are.
const MAX_CHUNK_LINES = 2000;

/** @param {number} chunkBytes */
export function splitter(chunkBytes) {
  let linesBefore = 0;
  let lineBytes = 0;
  return (/** @type {Uint8Array} */ bytes, /** @type {boolean} */ last) => {
    /** @type {Chunk[]} */
    const chunks = [];
    const endLine = () => {
      let open = chunks.at(-1);
      linesBefore++;
      if (!open || open.bytes >= chunkBytes || open.records === MAX_CHUNK_LINES) {
        open = {
          bytes: 0,
          records: 0,
          firstLine: BigInt(linesBefore),
          lines: new Uint32Array(),
          context: new Uint8Array(),
        };
        chunks.push(open);
      }
      open.bytes += lineBytes;
      open.records++;
      lineBytes = 0;
    };
    let start = 0;
    for (let end; (end = bytes.indexOf(10, start) + 1); start = end) {
      lineBytes += end - start;
      endLine();
    }
    lineBytes += bytes.length - start;
    if (lineBytes > MAX_LINE_BYTES)
      throw new Fatal(`line ${linesBefore + 1} is over 64 MiB; lines must end in LF or CRLF`);
    if (last && lineBytes) endLine();
    return chunks;
  };
}

/** Without their LF or CRLF, or the file's byte-order mark. @param {Chunk} chunk @param {Uint8Array} content */
export function ofChunk(chunk, content) {
  const bytes = adopt(content);
  let start = chunk.firstLine === 1n && bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;
  return Array.from({ length: chunk.records }, () => {
    const feed = bytes.indexOf(10, start);
    const end = feed < 0 ? bytes.length : feed;
    const line = bytes.subarray(start, end > start && bytes[end - 1] === 13 ? end - 1 : end);
    start = end + 1;
    return line;
  });
}
