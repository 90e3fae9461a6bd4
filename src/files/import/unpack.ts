/** Gunzips input that needs it, and names the type of a file that import cannot read, such as a workbook. */

import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../../core/errors.js';
import { badFile } from './problems.js';

const HEAD_BYTES = 4096;

const WORKBOOK = 'an Excel workbook or a zip archive. Save the sheet as "CSV UTF-8", or unzip it';
const COMPRESSED = 'compressed, other than once with gzip. Unpack it and pipe it to `ripen import -`';

/** What to say about the files that people give by mistake, by file-type's name for them. */
const ADVICE: Readonly<Record<string, string>> = {
  zip: WORKBOOK,
  xlsx: WORKBOOK,
  xlsm: WORKBOOK,
  ods: WORKBOOK,
  cfb: 'an Excel 97-2003 workbook. Save the sheet as "CSV UTF-8"',
  pdf: 'a PDF. Export the data as CSV or JSON',
  parquet: 'Parquet. Export the data as CSV or JSON',
  zst: COMPRESSED,
  xz: COMPRESSED,
  bz2: COMPRESSED,
  gz: COMPRESSED,
  'tar.gz': COMPRESSED,
};

/** The content of plain or gzipped input. The first chunk is long enough to hold a byte-order mark. */
export async function* unpack(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const raw = await peek(input);
  const gzipped = raw.head[0] === 0x1f && raw.head[1] === 0x8b;
  const { head, all } = gzipped ? await peek(gunzip(raw.all)) : raw;
  const advice = await adviceFor(head);
  if (advice) throw badFile(`the file is ${advice}.`);
  yield* all;
}

async function adviceFor(head: Buffer): Promise<string | undefined> {
  const text = head.toString('latin1');
  // Text may start like a signature, but has no control characters. It is also spared loading the library.
  if (!/[^\t\n\r -\xff]/.test(text)) return undefined;
  if (text.startsWith('PGDMP')) return "a pg_dump archive. Export the table with psql's \\copy … CSV HEADER";
  const { fileTypeFromBuffer } = await import('file-type');
  // It throws for some archives that are cut short, as a head is. They are refused as not being text.
  const type = await fileTypeFromBuffer(head).catch(() => undefined);
  return type && ADVICE[type.ext];
}

async function peek(input: AsyncIterable<Buffer>): Promise<{ head: Buffer; all: AsyncIterable<Buffer> }> {
  const iterator = input[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < HEAD_BYTES) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head, all: all() };
}

async function* gunzip(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    // The pipeline's errors arrive through the iteration, so its callback has nothing to do.
    yield* pipeline(Readable.from(input, { objectMode: false }), createGunzip({ chunkSize: 32 * 1024 }), () => {});
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).startsWith('Z_')) throw error;
    throw badFile(`the gzip data is cut short or damaged (${messageOf(error)}). Copy or export the file again.`, error);
  }
}
