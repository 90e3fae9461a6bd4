const SLAB_BYTES = 64 * 1024;
const LONG_MAX_BYTES = 10;
/** Up to here a loop beats a call into the runtime. */
const SHORT_BYTES = 32;

/**
 * Writes Avro's binary encoding. Values are cut one after another from a shared slab, which saves an allocation
 * each; bytes that were handed out are never written again. Nothing may await between `begin` and `finish`.
 */
export class Writer {
  private slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
  private start = 0;
  private at = 0;

  /** Starts a value with its framing, and drops any value left unfinished by an error. `bytes` spares a large one its moves. */
  begin(prefix: Buffer, bytes = 0): void {
    this.at = this.start;
    if (this.at + bytes > this.slab.length) this.moveToNewSlab(bytes);
    this.raw(prefix);
  }

  finish(): Buffer {
    const value = this.slab.subarray(this.start, this.at);
    this.start = this.at;
    return value;
  }

  long(whole: number): void {
    if (!Number.isSafeInteger(whole)) throw new RangeError(`${whole} cannot be stored as a long`);
    this.reserve(LONG_MAX_BYTES);
    const { slab } = this;
    let { at } = this;
    // The sign is kept apart, because doubling a large number for the zigzag would lose its last bit.
    const magnitude = whole < 0 ? -whole - 1 : whole;
    let byte = ((magnitude & 63) << 1) | (whole < 0 ? 1 : 0);
    for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
      slab[at++] = byte | 128;
      byte = rest & 127;
    }
    slab[at++] = byte;
    this.at = at;
  }

  /** A count, a length or an index. */
  size(value: number): void {
    if (value < 64) this.byte(value << 1);
    else this.long(value);
  }

  /** In one block. */
  array<T>(items: readonly T[], writeItem: (item: T) => void): void {
    if (items.length > 0) {
      this.size(items.length);
      for (const item of items) writeItem(item);
    }
    this.size(0);
  }

  boolean(value: boolean): void {
    this.byte(value ? 1 : 0);
  }

  symbol<T>(symbols: readonly T[], value: T): void {
    const index = symbols.indexOf(value);
    if (index < 0) throw new RangeError(`${value} is not one of ${symbols.join(', ')}`);
    this.size(index);
  }

  /** Writes the branch of a union with null, and says whether the value must follow. */
  present<T>(value: T | null): value is T {
    this.byte(value === null ? 0 : 2);
    return value !== null;
  }

  bytes(value: Buffer): void {
    this.size(value.length);
    this.raw(value);
  }

  bytes16(value: Buffer): void {
    if (value.length !== 16) throw new RangeError(`expected 16 bytes, not ${value.length}`);
    this.raw(value);
  }

  string(value: string): void {
    if (value.length < 64 && this.shortAscii(value)) return;
    const length = Buffer.byteLength(value);
    this.size(length);
    this.reserve(length);
    this.at += this.slab.write(value, this.at, length);
  }

  raw(value: Buffer): void {
    const { length } = value;
    this.reserve(length);
    const { slab, at } = this;
    if (length > SHORT_BYTES) slab.set(value, at);
    else for (let i = 0; i < length; i++) slab[at + i] = value[i] as number;
    this.at = at + length;
  }

  private shortAscii(value: string): boolean {
    this.reserve(value.length + 1);
    const { slab } = this;
    let { at } = this;
    slab[at++] = value.length << 1;
    for (let i = 0; i < value.length; i++) {
      const code = value.charCodeAt(i);
      if (code > 127) return false;
      slab[at++] = code;
    }
    this.at = at;
    return true;
  }

  private byte(value: number): void {
    this.reserve(1);
    this.slab[this.at++] = value;
  }

  private reserve(bytes: number): void {
    if (this.at + bytes > this.slab.length) this.moveToNewSlab(2 * (this.at - this.start + bytes));
  }

  private moveToNewSlab(size: number): void {
    const written = this.at - this.start;
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, size));
    this.slab.copy(slab, 0, this.start, this.at);
    this.slab = slab;
    this.start = 0;
    this.at = written;
  }
}
