/** Decodes Avro's primitive types from bytes that may be damaged. */

import { isUtf8 } from 'node:buffer';

/** Bytes that are not a value of their schema. */
export class Malformed extends Error {}

/** Seven bits a byte: the scale of a long's tenth and last byte. */
const LAST_SCALE = 2 ** 62;

/** Reads Avro's binary encoding. No count or length is believed beyond the bytes that are left. */
export class Reader {
  /** The first value that was well delimited but unusable. Reading goes on, so that its neighbours survive. */
  flaw: string | null = null;

  constructor(
    readonly buffer: Buffer,
    public at: number,
  ) {}

  long(): number {
    let byte = this.byte();
    if (byte < 128) return (byte >> 1) ^ -(byte & 1);
    const negative = byte & 1;
    let magnitude = (byte & 127) >> 1;
    for (let scale = 64; byte > 127; scale *= 128) {
      if (scale > LAST_SCALE) throw new Malformed('a number is longer than 10 bytes');
      byte = this.byte();
      magnitude += (byte & 127) * scale;
    }
    if (magnitude + negative > Number.MAX_SAFE_INTEGER) this.flaw ??= 'a number is beyond 2^53';
    return negative ? -magnitude - 1 : magnitude;
  }

  boolean(): boolean {
    const byte = this.byte();
    if (byte > 1) throw new Malformed('a boolean is neither 0 nor 1');
    return byte === 1;
  }

  /** An enum's symbol, or a union's branch. */
  symbol<T>(symbols: readonly T[]): T {
    const symbol = symbols[this.long()];
    if (symbol === undefined) throw new Malformed('an enum or union index is out of range');
    return symbol;
  }

  /** Reads the branch of a union with null, and says whether a value follows. */
  present(): boolean {
    const byte = this.byte();
    if (byte !== 0 && byte !== 2) throw new Malformed('a union index is out of range');
    return byte === 2;
  }

  /** The number of items in an array's next block, 0 at its end. Each item must take at least a byte. */
  block(): number {
    let count = this.long();
    if (count < 0) {
      count = -count;
      this.long();
    }
    if (count > this.buffer.length - this.at) throw new Malformed('an array is longer than the value');
    return count;
  }

  /** A view of the input. */
  bytes(): Buffer {
    return this.buffer.subarray(this.skip(this.long()), this.at);
  }

  /** A view of the input. */
  bytes16(): Buffer {
    return this.buffer.subarray(this.skip(16), this.at);
  }

  string(field: string): string {
    const start = this.skip(this.long());
    const text = this.buffer.toString(undefined, start, this.at);
    if (text.includes('\ufffd') && !isUtf8(this.buffer.subarray(start, this.at))) {
      this.flaw ??= `${field} is not valid UTF-8`;
    }
    return text;
  }

  /** Steps over `likely` if that is the next string and is short ASCII, which saves decoding it again. */
  skipString(likely: string): boolean {
    const { buffer, at } = this;
    const { length } = likely;
    if (length >= 64 || at + length >= buffer.length || buffer[at] !== length << 1) return false;
    for (let i = 0; i < length; i++) {
      const code = likely.charCodeAt(i);
      if (code > 127 || buffer[at + 1 + i] !== code) return false;
    }
    this.at = at + 1 + length;
    return true;
  }

  /** Steps over `length` bytes, and returns where they start. */
  skip(length: number): number {
    const start = this.at;
    if (length < 0 || length > this.buffer.length - start) throw new Malformed('a length runs past the end');
    this.at = start + length;
    return start;
  }

  /** Requires that all was read, and that all was usable. */
  end(): void {
    if (this.at !== this.buffer.length) throw new Malformed('bytes are left over at the end');
    if (this.flaw !== null) throw new Malformed(this.flaw);
  }

  private byte(): number {
    if (this.at >= this.buffer.length) throw new Malformed('it ends too soon');
    return this.buffer[this.at++] as number;
  }
}
