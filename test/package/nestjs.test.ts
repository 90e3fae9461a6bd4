// The NestJS example, installed and built as examples/README.md says.
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../files/support.js';
import { install, until } from '../support/installation.js';
import { pack, ROOT, run, SLOW_MS } from './support.js';

test('a NestJS application schedules, and finishes a call at SIGTERM', { timeout: SLOW_MS }, async () => {
  const folder = scratchFolder();
  cpSync(join(ROOT, 'examples', 'nestjs'), folder, { recursive: true });
  await run(folder, 'npm', ['install', await pack(folder)]);
  await run(folder, 'npm', ['run', 'build']);

  const { node, serve, deliveries } = await install({ partitions: 1, tiers: ['5s'] });
  await serve();
  const mails = [];
  const mailService = createServer(async (request, reply) => mails.push({ body: await json(request), reply }));
  await once(mailService.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void mailService.close());
  const env = { PORT: '0', TRIAL_LENGTH: '1s', MAIL_URL: `http://127.0.0.1:${mailService.address().port}` };
  const app = node([join(folder, 'dist', 'main.js')], env);
  const url = await until(() => /Listening on (\S+)/.exec(app.stdout)?.[1] ?? expect.unreachable(app.stderr));

  expect((await fetch(`${url}/users/ada/trial`, { method: 'POST' })).status).toBe(201);
  await until(() => expect(mails).not.toEqual([]));

  app.process.kill('SIGTERM');
  await until(() => expect(app.stdout).toContain('Finishing the reminders in hand'));
  mails[0].reply.end();
  // Nest raises the signal again once its hooks have run.
  expect(await app.exited, app.stderr).toBe('SIGTERM');
  expect(await deliveries('trials')).toMatchObject([{ id: 'trial-end:ada', outcome: 'delivered' }]);
  expect(mails.map(({ body }) => body)).toEqual([{ to: 'ada', text: 'Your trial has ended.' }]);
});
