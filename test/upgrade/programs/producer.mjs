/** An application that sends the commands that its parent gives it, through one release's library. */
import pg from 'pg';
import { commandSender } from '../../faults/programs/commands.mjs';

const { library, dir, serviceDatabase } = JSON.parse(process.env.UPGRADE_PLAN);
const { connect } = await import(library);
const ripen = await connect(serviceDatabase ? { serviceDatabase } : {});
const pool = new pg.Pool({ connectionString: serviceDatabase ?? process.env.DATABASE_URL, max: 2 });
const send = commandSender({ ripen, pool, dir, now: Date.now });

// The client closes before the transaction commits, so nothing relays the command.
const closing = { scheduleMany: (...args) => ripen.scheduleMany(...args).then(() => ripen.close()) };
const strand = commandSender({ ripen: closing, pool, dir, now: Date.now });

process.on('message', async ({ no, command }) => {
  process.send({ no, acked: await (command.isStranded ? strand : send)(command) });
});
process.on('SIGTERM', () => Promise.all([ripen.close(), pool.end()]).then(() => process.exit(0)));
console.log('serving');
