import { appendFileSync, linkSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import { expect, onTestFinished, test, vi } from 'vitest';
import { importSource, importText, manyRows, NOW, refusalOf, scratchFile, scratchFolder } from './support.js';

const hex = (bytes) => bytes.toString('hex');

const idsOf = ({ commands }) => commands.map(({ commandId }) => hex(commandId));

test('each row has a command id of its own, the same on any day, by any route and beside any other rows', async () => {
  const content = `id,delay\n${manyRows(5000)}`;
  const first = idsOf(await importSource(scratchFile(content)));
  expect(new Set(first).size).toBe(5000);
  expect(idsOf(await importText(gzipSync(content), { nowMs: NOW + 1e9, timeZone: 'UTC' }))).toEqual(first);
  expect(idsOf(await importText('id,delay\nnew,1h\nrow-7,60m\n'))[1]).toBe(first[7]);
});

test('the ids of a file and a row are the same in every release', async () => {
  const { commands } = await importText('id,kind,dueAt,tags,n\na,k,2027-03-15T09:00:00Z,t,1\n');
  expect([hex(commands[0].resendKey), hex(commands[0].commandId)]).toEqual([
    'c558f4649d1aa4f435edbf1c0e1941e4',
    '99889d9cda26efe76b3fa1d400000000',
  ]);
});

test('the command id changes with whatever changes a reminder', async () => {
  const content = 'id,dueAt,n,orderKey,tags\na,03/04/2027 09:00,1,k,t\n';
  const options = { timeZone: 'UTC', dateOrder: 'dmy' };
  const results = await Promise.all([
    importText(content, options),
    importText(content, { ...options, timeZone: 'Asia/Seoul' }),
    importText(content, { ...options, dateOrder: 'mdy' }),
    importText(content, { ...options, kind: 'other' }),
    importText(content.replace(',1', ',2'), options),
    importText(content.replace(',k,', ',j,'), options),
    importText(content.replace(',t\n', ',u\n'), options),
  ]);
  expect(new Set(results.flatMap(idsOf)).size).toBe(7);
});

test('an id on two rows is named, however far apart they are', async () => {
  const content = `id,delay,keep_first\n${manyRows(5000, '1h,')}row-7,2h,\n`;
  expect(await refusalOf(content)).toContain('line 5002: id "row-7" is on line 9 too');
  for (const [text, options, tally] of [
    [content, { skipInvalid: '/dev/null' }, { rejected: 1 }],
    [content.replace('2h,', '2h,true'), {}, { skipped: 1 }],
  ]) {
    const { commands, ...result } = await importText(text, options);
    expect(result).toMatchObject({ reminders: 5000, ...tally });
    expect(commands.filter(({ id }) => id === 'row-7')).toMatchObject([{ delayMs: 3_600_000 }]);
  }
});

test('a dry run sums up and sends nothing', async () => {
  const content = 'id,dueAt,delay,repeat\na,2026-12-31T12:00Z,,\nb,,1h,\nc,,,"{""every"":""5m""}"\n';
  expect(await importText(content, { dryRun: true })).toMatchObject({
    reminders: 3,
    overdue: 1,
    series: 1,
    earliestDueAt: new Date('2026-12-31T12:00Z'),
    latestDueAt: new Date(NOW + 3_600_000),
    commands: [],
  });
});

test('progress runs through both phases to the end', async () => {
  const content = `id,delay\n${manyRows(9000)}`;
  const seen = [];
  await importSource(scratchFile(content), { onProgress: (progress) => seen.push(progress) });
  const end = { bytes: content.length, totalBytes: content.length, reminders: 9000 };
  expect(seen[0].bytes).toBeLessThan(content.length);
  expect(seen.findLast(({ phase }) => phase === 'checking')).toMatchObject(end);
  expect(seen.at(-1)).toEqual({ phase: 'sending', ...end });
});

test('skipped rows go to a file that a spreadsheet can open', async () => {
  const skipInvalid = scratchFile('');
  for (let run = 0; run < 2; run++) {
    const result = await importText('id,delay\na,1h\n=cmd(),"9\n0"\nb,1h\n', { skipInvalid });
    expect(result).toMatchObject({ reminders: 2, rejected: 1, commands: [{ id: 'a' }, { id: 'b' }] });
    expect(parse(readFileSync(skipInvalid), { bom: true, columns: true })).toEqual([
      { line: '3', reason: expect.stringContaining('delay'), row: `'=cmd(),"9\n0"` },
    ]);
  }
});

test('the rejects never overwrite the input, by any name or through a pipe', async () => {
  const content = 'id,delay\na,90\n';
  const path = scratchFile(content);
  linkSync(path, `${path}.link`);
  await expect(importSource(path, { skipInvalid: `${path}.link` })).rejects.toThrow('is the file being imported');
  expect(await refusalOf(content, { skipInvalid: path })).toContain('already exists');
  expect(readFileSync(path, 'utf8')).toBe(content);
});

test('a file that changes while it is checked sends nothing', async () => {
  const path = scratchFile('id,delay\na,1h\n');
  const options = { onProgress: () => appendFileSync(path, '\n'), send: vi.fn() };
  await expect(importSource(path, options)).rejects.toThrow('changed while it was being checked');
  expect(options.send).not.toHaveBeenCalled();
});

test.each(['id,delay\nb,1h\n', ''])('a file that changes to %j after its check sends none of that', async (changed) => {
  const path = scratchFile('id,delay\na,1h\n');
  const send = async (batches) => {
    writeFileSync(path, changed);
    for await (const _ of batches) expect.unreachable('something was sent');
  };
  await expect(importSource(path, { send })).rejects.toThrow('changed after it was checked');
});

test('a stream leaves no file behind, even while it is being sent', async () => {
  const folder = scratchFolder();
  vi.stubEnv('TMPDIR', folder);
  onTestFinished(() => vi.unstubAllEnvs());
  const listings = [];
  await importText('id,delay\na,1h\n', { send: async () => listings.push(readdirSync(folder)) });
  expect(listings).toEqual([[]]);
});

test('an abort stops the sending', async () => {
  const controller = new AbortController();
  let sent = 0;
  const send = async (batches) => {
    for await (const _ of batches) {
      sent++;
      controller.abort();
    }
  };
  const importing = importText(`id,delay\n${manyRows(20_000)}`, { send, signal: controller.signal });
  await expect(importing).rejects.toMatchObject({ name: 'AbortError' });
  expect(sent).toBe(1);
});
