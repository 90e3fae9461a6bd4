// A consumer in a process of its own, because it changes pg's global settings or blocks the event loop.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import pg from 'pg';
import { connect } from '../../../../dist/index.js';

const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);
const log = (fields, message) => say({ ...fields, message });
const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);

for (const oid of Object.values(pg.types.builtins)) pg.types.setTypeParser(oid, (text) => `raw ${text}`);
pg.defaults.binary = true;

const ripen = await connect({ logger: { debug() {}, info() {}, warn: log, error: log } });
await ripen.consume({
  group: 'g',
  lease: '1s',
  handlers: {
    parses: {
      run: ({ attempt }) => attempt > 1 || Promise.reject(new Error('once')),
      commit: async ({ failures }, _, { tx }) => say({ failures, ...(await tx.query('select 1 as own')).rows[0] }),
      retry: ['10ms'],
    },
    // With a limit across processes, every attempt is made under a lease.
    blocks: { run: block, concurrency: { limit: 1 } },
    'blocks-on-signal': {
      async run() {
        const signalled = once(process, 'SIGUSR2');
        say({ waits: true });
        await signalled;
        block();
      },
    },
  },
});
