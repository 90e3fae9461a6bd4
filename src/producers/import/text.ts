import { isAscii, isUtf8 } from 'node:buffer';
import { badFile, countLineBreaks } from './problems.js';

export type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be' | 'windows-1252';

// Bytes 0x80 to 0x9f. TextDecoder reads them as control characters on some releases of Node.
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';

// Not Western text: an unassigned byte, a word's worth of high bytes (Cyrillic, Greek, CJK), or UTF-8.
const NOT_WINDOWS_1252 =
  /[\x81\x8d\x8f\x90\x9d]|(?!(.)\1)[\x80-\x9f\xa1-\xff]{3}[\xa1-\xaa\xac-\xba\xbc-\xff]|[\xc2\xc3][\x80-\xbf]|\xe2[\x80\x82][\x80-\xbf]/;

// How much undecided text is gathered after the first byte beyond ASCII, before the encoding is chosen.
const EVIDENCE_BYTES = 4096;

/**
 * Turns bytes into text, and never into replacement characters. Without a byte-order mark, the first bytes beyond
 * ASCII decide between UTF-8 and Windows-1252, wherever in the file they are, and the rest must agree.
 */
export class TextReader {
  private chosen: Encoding | null = null;
  private started = false;
  private held = Buffer.alloc(0);
  private line = 1;
  private endedInCr = false;

  get encoding(): Encoding {
    return this.chosen ?? 'utf-8';
  }

  async *read(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
    for await (const chunk of chunks) yield this.push(chunk, false);
    yield this.push(Buffer.alloc(0), true);
  }

  private push(chunk: Buffer, last: boolean): string {
    const first = !this.started;
    this.started = true;
    const bytes = first ? this.readMark(chunk) : this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    const end = last ? bytes.length : this.readyBytes(bytes, first);
    this.held = Buffer.from(bytes.subarray(end));
    if (first && !this.encoding.startsWith('utf-16')) refuseBinary(bytes.toString('latin1', 0, 4096));
    const text = this.decode(bytes.subarray(0, end));
    this.line += countLineBreaks(text) - (this.endedInCr && text[0] === '\n' ? 1 : 0);
    if (text) this.endedInCr = text.endsWith('\r');
    return text;
  }

  private readMark(head: Buffer): Buffer {
    const start = head.toString('hex', 0, 4);
    if (start.startsWith('efbbbf')) {
      this.chosen = 'utf-8';
      return head.subarray(3);
    }
    if (/^(fffe|(?!00)..00(?!00)..00)/.test(start)) this.chosen = 'utf-16le';
    else if (/^(feff|00(?!00)..00(?!00)..)/.test(start)) this.chosen = 'utf-16be';
    return /^(fffe|feff)/.test(start) ? head.subarray(2) : head;
  }

  /** How many of the bytes can be decoded without seeing more. */
  private readyBytes(bytes: Buffer, first: boolean): number {
    if (this.encoding.startsWith('utf-16')) {
      const end = bytes.length - (bytes.length % 2);
      const high = bytes[this.chosen === 'utf-16le' ? end - 1 : end - 2] ?? 0;
      return high >= 0xd8 && high <= 0xdb ? end - 2 : end;
    }
    if (this.chosen === null && (first || !isAscii(bytes))) {
      const at = bytes.findIndex((byte) => byte >= 0x80);
      if (at >= 0 && bytes.length - at < EVIDENCE_BYTES) return at;
    }
    for (let at = bytes.length - 1; at >= Math.max(0, bytes.length - 3); at--) {
      if ((bytes[at] ?? 0) >= 0xc0) return at;
    }
    return bytes.length;
  }

  private decode(bytes: Buffer): string {
    if (this.chosen === null && !isAscii(bytes)) this.chosen = isUtf8(bytes) ? 'utf-8' : 'windows-1252';
    if (this.encoding === 'utf-8') {
      const text = bytes.toString('utf8');
      if (!isUtf8(bytes))
        throw this.unreadable(text, text.indexOf('\ufffd'), 'is not UTF-8, as the lines before it are');
      return text;
    }
    if (this.encoding === 'windows-1252') {
      const text = bytes.toString('latin1');
      const at = text.search(NOT_WINDOWS_1252);
      if (at >= 0)
        throw this.unreadable(text, at, 'is in a mixed or unknown encoding, not UTF-8, UTF-16 or Windows-1252');
      return text.replace(/[\x80-\x9f]/g, (char) => WINDOWS_1252.charAt(char.charCodeAt(0) - 0x80));
    }
    if (bytes.length % 2 === 1) throw this.unreadable('', 0, 'ends in the middle of a UTF-16 character');
    const text = (this.chosen === 'utf-16be' ? Buffer.from(bytes).swap16() : bytes).toString('utf16le');
    const at = text.search(/\p{Surrogate}/u);
    if (at >= 0) throw this.unreadable(text, at, 'is not valid UTF-16');
    return text;
  }

  private unreadable(text: string, at: number, fault: string): Error {
    const line = this.line + countLineBreaks(text.slice(0, at));
    return badFile(`line ${line}: the text ${fault}. Save the file as UTF-8, or convert it with iconv.`);
  }
}

/** A stray control character is data. Many of them are not text. */
function refuseBinary(head: string): void {
  const controls = head.match(/[^\t\n\r -\xff]/g)?.length ?? 0;
  if (controls > 4 && controls > head.length / 20) {
    throw badFile('the file is binary, not text. Give CSV, JSON lines or a JSON array, gzipped or not.');
  }
}
