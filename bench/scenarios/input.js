// Files and requests: how fast good ones go in, and how fast hopeless ones are refused.
import { createWriteStream, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { freePort } from '../../dist/dev/ports.js';
import { Workspace } from '../../dist/dev/workspace.js';
import { API_HEADERS } from '../harness/api.js';
import { timed } from '../harness/burst.js';
import { jobs, SHAPES, take } from '../harness/jobs.js';
import { perSecond } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { peakMb } from '../harness/usage.js';
import { startRipen } from '../systems/ripen.js';

const BAD_INPUT = 2;
const REFUSE_WITHIN_MS = 30_000;
const CHUNK = Buffer.alloc(1 << 16, 'x');

function scratchFile(trial, name) {
  const workspace = new Workspace({ title: 'The benchmark', errorCode: 'closed' });
  trial.defer(() => workspace.close());
  return join(workspace.dir, name);
}

function* csv(count) {
  const due = Date.now() + 3 * 3_600_000;
  const dueAt = new Date(due).toISOString();
  const all = jobs(SHAPES.plain, count, due);
  const line = (job) => `${job.id},digest,${dueAt},"{""id"":""${job.id}"",""due"":${due},""pad"":""${job.pad}""}"\n`;
  yield 'id,kind,dueAt,payload\n';
  for (let batch = take(all, 5000); batch.length > 0; batch = take(all, 5000)) yield batch.map(line).join('');
}

/** `serve` starts only afterwards, and only to count what arrived. Without `recount`, the command's own count stands. */
export const importing = (lines, recount) => async (trial) => {
  const count = trial.scaled(lines);
  const file = scratchFile(trial, 'reminders.csv');
  const [ripen] = await Promise.all([
    startRipen(trial, { serveArgs: null, groups: [] }),
    pipeline(Readable.from(csv(count)), createWriteStream(file)),
  ]);
  await trial.sql('checkpoint');
  const command = ripen.cli(['import', file, '--json']);
  const { ms, mb } = await command.watch();
  await command.succeeded();
  requireNone({ 'reports without the count of lines': new RegExp(`:\\s*${count}\\b`).test(command.output) ? 0 : 1 });
  if (recount) {
    ripen.startServe([]);
    await ripen.stored(count);
  }
  return { count, linesPerS: perSecond(count, ms), importMb: mb };
};

function* filler(head, bytes) {
  yield Buffer.from(head);
  for (let sent = 0; sent < bytes; sent += CHUNK.length) yield CHUNK;
}

async function refusedImport(command) {
  const { code, ms, mb } = await command.watch();
  if (code !== BAD_INPUT) throw new Error(`import exited with ${code}, not ${BAD_INPUT}:\n${command.output}`);
  console.error(`    ${command.output.trim().slice(0, 200).replaceAll('\n', ' ')}`);
  return [ms, mb];
}

/** Resolves with the status of the answer to a body that never ends. */
function postEndlessly(url) {
  return new Promise((resolve, reject) => {
    const post = request(url, { method: 'POST', headers: API_HEADERS, signal: AbortSignal.timeout(REFUSE_WITHIN_MS) });
    const body = Readable.from(filler('{"id":"endless","delay":"1h","payload":"', Infinity));
    post.on('error', reject).on('close', () => body.destroy());
    post.on('response', ({ statusCode }) => {
      resolve(statusCode);
      post.destroy();
    });
    body.pipe(post);
  });
}

export async function refusals(trial) {
  const port = await freePort();
  const ripen = await startRipen(trial, { serveArgs: ['--port', String(port)], groups: [] });
  const url = `http://127.0.0.1:${port}/v1/reminders`;
  const unanswered = () =>
    fetch(`${url}/unknown`).then(
      () => 0,
      () => 1,
    );
  await trial.countDown('the HTTP server', unanswered, 100);

  const long = ripen.cli(['import', '-']);
  // The refusal breaks the pipe.
  pipeline(Readable.from(filler('id,delay,payload\nlong,1h,', 1e9)), long.process.stdin).catch(() => {});
  const [longLineMs, longLineMb] = await refusedImport(long);

  const file = scratchFile(trial, 'deep.jsonl');
  writeFileSync(file, `{"id":"deep","delay":"1h","payload":${'['.repeat(100_000)}${']'.repeat(100_000)}}\n`);
  const [deepJsonMs, deepJsonMb] = await refusedImport(ripen.cli(['import', file]));

  const endlessBodyMs = await timed(async () => {
    const status = await postEndlessly(url);
    if (status !== 413) throw new Error(`an endless body got ${status}, not 413.`);
  });
  await ripen.stored(0);
  const http = { endlessBodyMs: Math.round(endlessBodyMs), peakMb: peakMb(ripen.serve.pid) };
  return { longLineMs, longLineMb, deepJsonMs, deepJsonMb, ...http };
}
