// A consumer in group "g" that misbehaves in the way named by its argument.
import { writeSync } from 'node:fs';
import { openClient } from '../../../dist/app/connect.js';
import { Connections } from '../../../dist/app/connections.js';

const fault = process.argv[2];
const connections = new Connections({ sessionTimeout: '3s', poolSize: 4 });
const { ripen } = openClient(connections);
const die = () => process.kill(process.pid, 'SIGKILL');
const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);
const effect = (id, tx) => tx.query(`insert into ${process.env.RIPEN_NAMESPACE}.effects values ('g', $1)`, [id]);

if (fault === 'die-before-offsets') {
  const { kafka } = connections;
  const openReader = kafka.reader.bind(kafka);
  kafka.reader = (options) => {
    const reader = openReader(options);
    const poll = reader.poll.bind(reader);
    reader.poll = async (signal) => {
      const batches = await poll(signal);
      for (const { claim } of batches) claim.commit = die;
      return batches;
    };
    return reader;
  };
}

await ripen.consume({
  group: 'g',
  lease: '2s',
  handlers: {
    default: {
      transaction: ({ id }, { tx }) => (id === 'poison' ? die() : effect(id, tx)),
    },
    call: {
      async run({ id, attempt }, { idempotencyKey }) {
        say({ id, attempt, idempotencyKey });
        if (id === 'poison') die();
        if (fault === 'hang') await new Promise(() => {});
        if (fault === 'freeze') process.kill(process.pid, 'SIGSTOP');
        return process.pid;
      },
      commit: ({ id }, pid, { tx }) => effect(`${id} by ${pid}`, tx),
    },
  },
});
process.on('SIGTERM', () => ripen.close());
