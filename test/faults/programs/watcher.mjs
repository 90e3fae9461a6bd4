/** An application that makes reminders of the events on two topics of its own, until SIGTERM. */
import { once } from 'node:events';

const { library } = JSON.parse(process.env.FAULTS_PLAN);
const namespace = process.env.RIPEN_NAMESPACE;
const { connect } = await import(library);
const ripen = await connect();
await ripen.watch({
  name: 'timeouts',
  from: 'oldest',
  topics: {
    [`${namespace}.orders`]: ({ value }) => value.map((schedule) => ({ schedule })),
    [`${namespace}.payments`]: ({ value }) => value.map(({ id }) => ({ cancel: id })),
  },
});
console.log('serving');
await once(process, 'SIGTERM');
await ripen.close();
