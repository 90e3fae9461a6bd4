import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../../core/errors.js';
import { badFile } from './problems.js';

const HEAD_BYTES = 4096;

/** What files that are not text start with, in hex, and what to say about each. */
const SIGNATURES: readonly (readonly [RegExp, string])[] = [
  [/^504b0304/, 'an Excel workbook or a zip archive. Save the sheet as "CSV UTF-8", or unzip it'],
  [/^d0cf11e0/, 'an Excel 97-2003 workbook. Save the sheet as "CSV UTF-8"'],
  [/^255044462d/, 'a PDF. Export the data as CSV or JSON'],
  [/^5041523115/, 'Parquet. Export the data as CSV or JSON'],
  [/^5047444d50/, "a pg_dump archive. Export the table with psql's \\copy … CSV HEADER"],
  [
    /^(28b52ffd|fd377a585a|425a683.314159|1f8b)/,
    'compressed, other than once with gzip. Unpack it and pipe it to `ripen import -`',
  ],
  [/^(fffe0000|0000feff)/, 'UTF-32. Save it as UTF-8'],
];

/** The content of plain or gzipped input. The first chunk is long enough to tell the encoding by. */
export async function* unpack(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const raw = await peek(input);
  const gzipped = raw.head[0] === 0x1f && raw.head[1] === 0x8b;
  const { head, all } = gzipped ? await peek(gunzip(raw.all)) : raw;
  const start = head.toString('hex', 0, 8);
  const known = SIGNATURES.find(([signature]) => signature.test(start));
  if (known) throw badFile(`the file is ${known[1]}.`);
  yield* all;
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
