/** Kafka's own console consumer, with the protocol under which the broker shares out partitions, in a group of Ripen's. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { beforeAll, expect, test } from 'vitest';
import { kafkaJars } from '../../src/dev/jars.js';
import { requireJava } from '../../src/dev/programs.js';
import { install, until } from '../support/installation.js';
import { servers } from '../support/servers.js';

let java, classpath;
beforeAll(async () => {
  [java, classpath] = await Promise.all([requireJava(), kafkaJars({ tools: true })]);
}, 600_000);

function lookAtReady({ names }, finished) {
  const program = ['-XX:TieredStopAtLevel=1', '-cp', classpath, 'org.apache.kafka.tools.consumer.ConsoleConsumer'];
  const place = ['--topic', names.ready('ordinary'), '--group', names.consumerGroup('g', 'ordinary')];
  const settings = ['group.protocol=consumer', 'auto.commit.interval.ms=100', 'auto.offset.reset=earliest'];
  const child = spawn(java, [
    ...[...program, '--bootstrap-server', servers.brokers.join(), ...place],
    ...settings.flatMap((setting) => ['--command-property', setting]),
  ]);
  const stray = { said: '', exited: once(child, 'close'), stop: () => child.kill() && stray.exited };
  child.stdout.resume();
  child.stderr.on('data', (text) => (stray.said += text));
  finished(() => void stray.stop());
  return stray;
}

const sixty = Array.from({ length: 60 }, (_, index) => ({ id: `r${index}`, delay: '0s' }));

test.concurrent('it is refused while the group runs', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, tiers: ['5s'] });
  await t.serve();
  await t.consumeAll();
  await t.ripen.schedule({ id: 'first', delay: '0s' });
  await t.settled(1);
  const stray = lookAtReady(t, onTestFinished);
  await until(() => expect(stray.said).toMatch(/Cannot upgrade classic group/));
  await t.ripen.scheduleMany(sixty);
  expect(await t.settled(61)).toHaveLength(61);
});

test.concurrent('if it came first, the group waits for it to go, and misses nothing', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, tiers: ['5s'] });
  await t.serve();
  await (await t.consumeAll()).stop();
  await t.ripen.scheduleMany(sixty);
  const stray = lookAtReady(t, onTestFinished);
  const passed = async () =>
    (await t.kafka.admin.commits(t.names.consumerGroup('g', 'ordinary'))).some(({ offset }) => offset > 0);
  await until(async () => expect(await passed()).toBe(true));
  await t.consumeAll();
  await until(() => expect(t.logs.map(({ message }) => message).join()).toContain('group.protocol=consumer'));
  await stray.stop();
  expect(await t.settled(60)).toHaveLength(60);
});
