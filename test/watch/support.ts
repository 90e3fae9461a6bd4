import { install, until } from '../support/installation.js';

export const orderTimeouts = (orders, payments, delay) => ({
  [orders]: ({ value }) => ({ schedule: { id: `expiry:${value.id}`, kind: 'expiry', delay, ...value.fields } }),
  [payments]: ({ value }) => ({ cancel: `expiry:${value.orderId}` }),
});

/** A running installation with the topics `orders` and `payments`, and a group that notes the ids that fire. */
export async function withTopics({ onTestFinished, expect }, options = {}) {
  const site = await install({ finished: onTestFinished, ...options });
  const [orders, payments] = ['orders', 'payments'].map((name) => `${site.namespace}.${name}`);
  await site.kafka.admin.createTopics(
    [orders, payments].map((topic) => ({ topic, partitions: 2, replicationFactor: 1, config: {} })),
  );
  const fired = [];
  const run = ({ id }) => void fired.push(id);
  await Promise.all([site.serve(), site.ripen.consume({ group: 'g', handlers: { '*': { run } } })]);
  let sentinels = 0;
  return {
    ...site,
    orders,
    payments,
    expired: () => fired.filter((id) => !id.startsWith('plain:')).map((id) => id.replace('expiry:', '')),
    watch: (delay, more = {}) =>
      site.ripen.watch({ name: 'w', topics: orderTimeouts(orders, payments, delay), ...more }),
    produce(topic, values, partition = 0) {
      const records = values.map((value) => ({
        key: null,
        value: Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value)),
      }));
      return site.kafka.writer.send({ topic, partition }, records, { timeoutMs: 30_000 });
    },
    /** Waits for a reminder that no watcher set. */
    async untilPlainFires(delay = '0s') {
      const id = `plain:${sentinels++}`;
      await site.ripen.schedule({ id, delay });
      await until(() => expect(fired).toContain(id));
    },
    async printed(...args) {
      const child = site.cli(args);
      await child.exited;
      return child.stdout + child.stderr;
    },
  };
}
