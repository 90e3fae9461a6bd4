// In each case one kind, key or target is held up by the test, and another must be delivered meanwhile.
import { afterAll, beforeAll, test } from 'vitest';
import { readLag } from '../../../src/ops/lag/lag.js';
import { numbered, untilRead } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

let t: Awaited<ReturnType<typeof install>>;
let cleanUp = async () => {};

beforeAll(async () => {
  const settings = { poolSize: 12, targetTopics: ['neighbours.*'], targetRetry: ['30m'] };
  t = await install({ finished: (step) => (cleanUp = step), partitions: 1, settings });
  await t.serve();
});
afterAll(() => cleanUp());

function gate(onTestFinished) {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onTestFinished(() => open());
  return { open, opened };
}

const many = (kind, size, fields = {}, name = kind) =>
  numbered(name, size).map((id) => ({ id, kind, delay: '0s', ...fields }));
const count = async (group, where) =>
  (await t.sql(`select count(*)::int from {ns}.deliveries where group_name = $1 and ${where}`, [group]))[0].count;
const deferred = async (group) =>
  (await readLag(await t.connections.runtime())).groups.find(({ name }) => name === group).deferred;

/** Pending rows are drawn in whole bundles, so a share need not be filled exactly. */
function untilDeferred(expect, group, whose, least) {
  return until(async () => {
    const all = await deferred(group);
    expect(all).toMatchObject([whose]);
    expect(all[0].reminders).toBeGreaterThanOrEqual(least);
  });
}

async function delivered(expect, group, kind, total) {
  await until(async () => expect(await count(group, `kind = '${kind}' and outcome = 'delivered'`)).toBe(total));
}

/** Each test is a group that starts now, and knows only its own kinds. */
async function consume(onTestFinished, options, client = t.ripen) {
  const consumer = await client.consume({ from: 'latest', ...options });
  onTestFinished(() => consumer.stop());
}

test.concurrent('a kind whose calls hang is deferred, and catches up', async ({ expect, onTestFinished }) => {
  const calls = [];
  const hung = { run: ({ id }) => calls.push(id) && held.opened };
  await consume(onTestFinished, { group: 'hangs', maxPending: 40, handlers: { hung, 'beside-hung': { run() {} } } });
  const held = gate(onTestFinished);
  await t.ripen.scheduleMany(many('hung', 600));
  await untilDeferred(expect, 'hangs', { kind: 'hung', key: null }, 540);
  await t.ripen.scheduleMany(many('beside-hung', 100));
  await delivered(expect, 'hangs', 'beside-hung', 100);
  // Its share, and the first attempts that hang.
  expect(await count('hangs', `kind = 'hung'`)).toBeLessThanOrEqual(40 + 20);

  // Both are deferred.
  const [cancelled, saved] = numbered('hung', 600).slice(-2);
  await t.ripen.cancel(cancelled);
  await t.ripen.replace({ id: saved, kind: 'beside-hung', dueAt: (await t.ripen.get(saved)).dueAt });
  await delivered(expect, 'hangs', 'beside-hung', 101);
  held.open();
  await delivered(expect, 'hangs', 'hung', 598);
  await until(async () => expect(await count('hangs', `outcome = 'cancelled'`)).toBe(2));
  expect(calls.sort()).toEqual(numbered('hung', 600).slice(0, -2));
  expect(await deferred('hangs')).toEqual([]);
});

test.concurrent.for(['transaction', 'transactionBatch'])(
  'a %s handler that hangs holds neither its lane nor its offsets for others',
  async (mode, { expect, onTestFinished }) => {
    const [stuck, beside] = [`stuck-${mode}`, `beside-${mode}`];
    const { transactionBatch: write } = t.writeEffects(mode);
    let calls = 0;
    const hang = (given, context) => ++calls && held.opened.then(() => write([given].flat(), context));
    const handlers = { [stuck]: { [mode]: hang, timeout: '5m' }, [beside]: t.writeEffects(mode) };
    await consume(onTestFinished, { group: mode, handlers });
    const held = gate(onTestFinished);
    await t.ripen.scheduleMany([...many(stuck, 300), ...many(beside, 5)]);
    await until(() => expect(calls).toBeGreaterThan(0));
    await t.ripen.scheduleMany(many(beside, 5, {}, `later-${mode}`));
    await delivered(expect, mode, beside, 10);
    expect(await count(mode, `kind = '${stuck}' and outcome = 'delivered'`)).toBe(0);
    await untilRead(t, t.names.consumerGroup(mode, 'ordinary'), t.names.ready('ordinary'));
    held.open();
    await delivered(expect, mode, stuck, 300);
    const ids = [...numbered(stuck, 300), ...numbered(beside, 5), ...numbered(`later-${mode}`, 5)];
    expect(await t.effects(mode)).toEqual(ids.sort());
    expect(await count(mode, 'attempts <> 1')).toBe(0);
  },
);

test.concurrent('a transaction ends at its deadline, and the rest loses no attempt', async ({
  expect,
  onTestFinished,
}) => {
  const transactions = new Map();
  const transaction = async (reminder, context) => {
    await t.writeEffects('deadline').transactionBatch([reminder], context);
    const { rows } = await context.tx.query('select txid_current() as id, pg_sleep(0.3)');
    transactions.set(rows[0].id, (transactions.get(rows[0].id) ?? 0) + 1);
  };
  await consume(onTestFinished, { group: 'deadline', handlers: { slow: { transaction }, unused: { run() {} } } });
  await t.ripen.scheduleMany(many('slow', 12));
  await delivered(expect, 'deadline', 'slow', 12);
  expect(Math.max(...transactions.values())).toBeLessThanOrEqual(4);
  expect(await t.effects('deadline')).toEqual(numbered('slow', 12));
  expect(await count('deadline', 'attempts <> 1')).toBe(0);
});

test.concurrent('a key has its limit across processes, and the others take their turns', async ({
  expect,
  onTestFinished,
}) => {
  const running = new Map();
  let most = 0;
  async function run({ payload: tenant, attempt }) {
    running.set(tenant, (running.get(tenant) ?? 0) + 1);
    most = Math.max(most, running.get(tenant));
    await (tenant === 'large' ? held.opened : new Promise((resolve) => setTimeout(resolve, 5)));
    running.set(tenant, running.get(tenant) - 1);
    if (tenant === '\0é' && attempt === 1) throw new Error('once');
  }
  const key = ({ payload }) => payload.toString();
  const handlers = { mail: { run, retry: ['10ms'], concurrency: { limit: 2, key } } };
  for (const client of [t.ripen, await t.client()]) await consume(onTestFinished, { group: 'keys', handlers }, client);
  const held = gate(onTestFinished);
  await t.ripen.scheduleMany(many('mail', 500, { payload: 'large' }));
  await untilDeferred(expect, 'keys', { key: 'large' }, 100);
  const small = [...numbered('tenant', 30), '\0é', ''];
  await t.ripen.scheduleMany(small.flatMap((payload, index) => many('mail', 4, { payload }, `small${index}-`)));
  await t.ripen.schedule({ id: 'keyless', kind: 'mail', delay: '0s' });
  await delivered(expect, 'keys', 'mail', 128);
  await until(async () => expect(await count('keys', `id = 'keyless' and outcome = 'dead'`)).toBe(1));
  await until(() => expect(running.get('large')).toBe(2));
  held.open();
  await delivered(expect, 'keys', 'mail', 628);
  expect(most).toBe(2);
});

test.concurrent('a tenant that has used up its rate holds back no other', async ({ expect, onTestFinished }) => {
  const handlers = { sms: { run() {}, rate: { limit: '1/30m', key: ({ payload }) => payload } } };
  await consume(onTestFinished, { group: 'rates', maxPending: 300, handlers });
  await t.ripen.scheduleMany(many('sms', 1500, { payload: 'large' }));
  await t.ripen.scheduleMany(numbered('small', 50).map((id) => ({ id, kind: 'sms', payload: id, delay: '0s' })));
  await delivered(expect, 'rates', 'sms', 51);
});

test.concurrent("under '*', a kind that hangs leaves the others some slots", async ({ expect, onTestFinished }) => {
  let hanging = 0;
  const run = ({ kind }) => kind === 'any-hung' && ++hanging && held.opened;
  await consume(onTestFinished, { group: 'any', handlers: { '*': { run, concurrency: 40 } } });
  const held = gate(onTestFinished);
  await t.ripen.scheduleMany(many('any-hung', 100));
  await until(() => expect(hanging).toBe(30));
  await t.ripen.scheduleMany(many('any-other', 5));
  await delivered(expect, 'any', 'any-other', 5);
  expect(hanging).toBe(30);
});

test.concurrent('a target topic that is missing holds back no other', async ({ expect, onTestFinished }) => {
  const [missing, there] = ['missing', 'there'].map((name) => `neighbours.${t.namespace}.${name}`);
  await t.kafka.admin.createTopics([{ topic: there, partitions: 1, replicationFactor: 1, config: {} }]);
  onTestFinished(() => t.kafka.admin.deleteTopics([there]));
  await t.ripen.scheduleMany(many('forward', 2500, { target: missing }));
  await until(async () => expect(await count('ripen-targets', 'attempts > 0')).toBeGreaterThan(0));
  await t.ripen.scheduleMany(many('forward', 20, { target: there }, 'arrives'));
  await delivered(expect, 'ripen-targets', 'forward', 20);
});
