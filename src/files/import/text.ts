// Node's own TextDecoder reads the € and the quotes of Windows-1252 as control characters on some releases.
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { invalidInput } from '../../core/errors.js';
import { quote } from '../../core/input/bad-input.js';
import { badFile, countLineBreaks } from './problems.js';

/** A name from the WHATWG Encoding Standard, in lower case, such as `utf-8` or `windows-1252`. */
export type Encoding = string;

/** The encoding that a WHATWG label, such as `latin2` or `Shift_JIS`, stands for. */
export function checkEncoding(label: string): Encoding {
  const encoding = normalizeEncoding(label);
  // `replacement` is the standard's name for the encodings that it refuses to decode.
  if (encoding && encoding !== 'replacement') return encoding;
  const message = `--encoding ${quote(label)} is not an encoding that import reads. Give a WHATWG label, such as windows-1251 or shift_jis.`;
  throw invalidInput('encoding', message);
}

/** Turns bytes into text, and never into replacement characters. A byte-order mark comes before the given encoding. */
export class TextReader {
  private line = 1;
  private endedInCr = false;

  constructor(public encoding: Encoding = 'utf-8') {}

  async *read(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    for await (const chunk of chunks) {
      decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? this.encoding, { fatal: true });
      this.encoding = decoder.encoding;
      yield this.decode(decoder, chunk);
    }
    if (decoder) yield this.decode(decoder);
  }

  /** Without `bytes`, it ends the text. */
  private decode(decoder: InstanceType<typeof TextDecoder>, bytes?: Buffer): string {
    try {
      return this.counted(decoder.decode(bytes, { stream: bytes !== undefined }));
    } catch {
      // Only to find the line. Up to three bytes at the start may be the rest of a good character.
      const text = new TextDecoder(this.encoding).decode(bytes);
      this.counted(text.slice(0, Math.max(0, text.indexOf('\ufffd', 3))));
      const wayOut = 'Name its encoding, as in --encoding windows-1252, or save the file as UTF-8.';
      throw badFile(`line ${this.line}: the text is not valid ${this.encoding}. ${wayOut}`);
    }
  }

  private counted(text: string): string {
    this.line += countLineBreaks(text) - (this.endedInCr && text[0] === '\n' ? 1 : 0);
    if (text) this.endedInCr = text.endsWith('\r');
    return text;
  }
}
