// msgpack, less the extension types, which the protocol does not use.

const MAX_DEPTH = 64;
export const MAX_MESSAGE_BYTES = 96 << 20;

/** As in JSON, `undefined` becomes nil. A Uint8Array becomes bin. */
export function encode(value) {
  const parts = [];
  append(parts, value);
  return Buffer.concat(parts);
}

function append(parts, value) {
  if (value === null || value === undefined) {
    parts.push(Buffer.of(0xc0));
  } else if (typeof value === "boolean") {
    parts.push(Buffer.of(value ? 0xc3 : 0xc2));
  } else if (typeof value === "number") {
    parts.push(number(value));
  } else if (typeof value === "string") {
    const bytes = Buffer.from(value);
    parts.push(header(0xdb, bytes.length), bytes);
  } else if (value instanceof Uint8Array) {
    parts.push(header(0xc6, value.length), value);
  } else if (Array.isArray(value)) {
    parts.push(header(0xdd, value.length));
    for (const item of value) append(parts, item);
  } else if (typeof value === "object") {
    const entries = Object.entries(value);
    parts.push(header(0xdf, entries.length));
    for (const item of entries.flat()) append(parts, item);
  } else {
    throw new TypeError(`msgpack cannot carry a ${typeof value}`);
  }
}

// Always the widest form: it is as valid, and a few bytes cost nothing on a Unix socket.
function header(tag, length) {
  const bytes = Buffer.of(tag, 0, 0, 0, 0);
  bytes.writeUInt32BE(length, 1);
  return bytes;
}

function number(value) {
  const bytes = Buffer.alloc(9);
  const whole = Number.isSafeInteger(value);
  bytes[0] = whole ? 0xd3 : 0xcb;
  if (whole) bytes.writeBigInt64BE(BigInt(value), 1);
  else bytes.writeDoubleBE(value, 1);
  return bytes;
}

/** Splits a byte stream into values. After it throws, the stream cannot be used again. */
export class Decoder {
  #chunks = [];
  #length = 0;
  #needed = 1; // so that a large string is joined and parsed once, not once for each chunk

  feed(chunk) {
    this.#chunks.push(chunk);
    this.#length += chunk.length;
    if (this.#length < this.#needed) return [];
    const reader = new Reader(Buffer.concat(this.#chunks));
    const values = [];
    for (;;) {
      const start = reader.at;
      try {
        values.push(reader.value(0));
      } catch (thrown) {
        if (!(thrown instanceof Incomplete)) throw thrown;
        this.#keep(reader.bytes.subarray(start), thrown.end - start);
        return values;
      }
    }
  }

  #keep(rest, needed) {
    if (needed > MAX_MESSAGE_BYTES) throw new RangeError("a msgpack message is too large");
    this.#chunks = rest.length ? [rest] : [];
    this.#length = rest.length;
    this.#needed = needed;
  }
}

// This is not an Error, since that would capture a stack trace for every chunk.
class Incomplete {
  constructor(end) {
    this.end = end;
  }
}

class Reader {
  at = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  require(length) {
    if (this.at + length > this.bytes.length) throw new Incomplete(this.at + length);
  }

  take(length) {
    this.require(length);
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  unsigned(width) {
    const bytes = this.take(width);
    return width === 8 ? Number(bytes.readBigUInt64BE()) : bytes.readUIntBE(0, width);
  }

  signed(width) {
    const bytes = this.take(width);
    return width === 8 ? Number(bytes.readBigInt64BE()) : bytes.readIntBE(0, width);
  }

  array(length, depth) {
    this.require(length);
    const items = [];
    while (items.length < length) items.push(this.value(depth + 1));
    return items;
  }

  map(length, depth) {
    this.require(2 * length);
    const fields = Object.create(null); // so that `__proto__` is a key like any other
    for (let left = length; left > 0; left--) {
      const key = this.value(depth + 1);
      if (typeof key !== "string") throw new RangeError("a msgpack key is not a string");
      fields[key] = this.value(depth + 1);
    }
    return fields;
  }

  value(depth) {
    if (depth > MAX_DEPTH) throw new RangeError("a msgpack message is nested too deeply");
    const tag = this.unsigned(1);
    if (tag <= 0x7f) return tag;
    if (tag <= 0x8f) return this.map(tag - 0x80, depth);
    if (tag <= 0x9f) return this.array(tag - 0x90, depth);
    if (tag <= 0xbf) return this.take(tag - 0xa0).toString();
    if (tag >= 0xe0) return tag - 0x100;
    if (tag >= 0xde) return this.map(this.unsigned(2 << (tag - 0xde)), depth);
    if (tag >= 0xdc) return this.array(this.unsigned(2 << (tag - 0xdc)), depth);
    if (tag >= 0xd9) return this.take(this.unsigned(1 << (tag - 0xd9))).toString();
    if (tag >= 0xd0 && tag <= 0xd3) return this.signed(1 << (tag - 0xd0));
    if (tag >= 0xcc && tag <= 0xcf) return this.unsigned(1 << (tag - 0xcc));
    if (tag >= 0xc4 && tag <= 0xc6) return this.take(this.unsigned(1 << (tag - 0xc4)));
    if (tag === 0xc0) return null;
    if (tag === 0xc2 || tag === 0xc3) return tag === 0xc3;
    if (tag === 0xca) return this.take(4).readFloatBE();
    if (tag === 0xcb) return this.take(8).readDoubleBE();
    throw new RangeError(`the msgpack type 0x${tag.toString(16)} is not supported`);
  }
}
