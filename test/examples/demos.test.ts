import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { test } from 'vitest';
import { install, until } from '../support/installation.js';

/** The lines that an example prints, without their times. */
async function run(name, signal) {
  const { stdout } = await promisify(execFile)(process.execPath, ['scripts/example.mjs', name], { signal });
  return stdout.split('\n').flatMap((line) => /^ *[\d.]+s {2}(.*)/.exec(line)?.[1] ?? []);
}

const starting = (lines, start) => lines.filter((line) => line.startsWith(start));

test.concurrent('shop', async ({ expect, signal }) => {
  const lines = await run('shop', signal);
  const third = lines.includes('payment for order 3 taken') ? 'paid' : 'cancelled';
  expect(starting(lines, 'order ')).toEqual(['order 1 is paid', 'order 2 is cancelled', `order 3 is ${third}`]);
  expect(lines).toContain('payment for order 2 refused');
  expect(lines.at(-1)).toBe('the token has expired');
});

test.concurrent('billing', async ({ expect, signal }) => {
  const lines = await run('billing', signal);
  expect(lines.slice(-4)).toEqual([
    'broke is suspended; charges: 0',
    'short is active; charges: 1',
    'steady is active; charges: 1',
    'unlucky is active; charges: 1',
  ]);
  expect(starting(lines, 'provider, for broke')).toHaveLength(5);
  expect(starting(lines, 'mail to broke')).toHaveLength(5);
});

test.concurrent('chat', async ({ expect, signal }) => {
  const lines = await run('chat', signal);
  expect(starting(lines, 'push')).toEqual(Array(2).fill('push to stayer: water the plants'));
  expect(lines.at(-1)).toBe('the message has disappeared');
});

test.concurrent('shifts', async ({ expect, signal }) => {
  const lines = await run('shifts', signal);
  expect(starting(lines, 'push to manager')).toEqual(['push to manager: waiter is late']);
  expect(starting(lines, 'push to cafe').sort()).toEqual([
    'push to cafe: invoice 17 is due today',
    'push to cafe: your invoice is ready',
  ]);
});

test.concurrent('digest', async ({ expect, signal }) => {
  const lines = await run('digest', signal);
  expect(starting(lines, '429').length).toBeGreaterThanOrEqual(4);
  expect(lines.at(-1)).toBe('31 digests sent to 31 subscribers');
});

test.concurrent('services', async ({ expect, signal }) => {
  const lines = await run('services', signal);
  const third = lines.includes('the withdrawal of order 3 is accepted') ? 'withdrawn' : 'confirmed';
  expect(starting(lines, 'order ')).toEqual(['order 1 is confirmed', 'order 2 is confirmed', `order 3 is ${third}`]);
  // On a stalled machine the payment can come after the fee.
  expect(starting(lines, 'invoice 1')).toEqual([expect.stringMatching(/is paid: 1[05]00 cents/)]);
  expect(starting(lines, 'invoice 2')).toEqual(['invoice 2 is unpaid: 2500 cents']);
  expect(starting(lines, 'invoice 3')).toHaveLength(third === 'withdrawn' ? 0 : 1);
});

test.concurrent('a demo that is stopped midway closes its client and exits with 0', async ({
  expect,
  onTestFinished,
}) => {
  const { namespace, node, sql } = await install({ finished: onTestFinished });
  await sql('create schema {ns}_app');
  onTestFinished(() => sql('drop schema {ns}_app cascade'));
  // With no `serve`, the story cannot end by itself.
  const demo = node(['examples/chat/demo.js'], { PGOPTIONS: `-c search_path=${namespace}_app` });
  await until(() => expect(demo.stdout, demo.stderr).toContain('leaver is deleted'));
  demo.process.kill('SIGTERM');
  expect(await demo.exited, demo.stderr).toBe(0);
});
