/**
 * The first step of a move to another database: this one takes no more commands, so a dump of it has them all.
 *
 * The dump has the fence too, and nothing tells a copy from its original. So the binding names the fence, and the first
 * database to bring that fence to `setup` gets the topics. Any other stays fenced. See `topics/bind.ts`.
 */
import { randomUUID } from 'node:crypto';
import { bind, readBinding, thisDatabase } from '../runtime/binding.js';
import type { Runtime } from '../runtime/context.js';
import { findRival } from '../runtime/lineage.js';
import { raiseFence } from '../store/installation/fence.js';
import { checkSchema, inSetupTurn } from '../store/installation/migrate.js';
import { readServer } from '../store/recovery/servers.js';

export interface Fencing {
  database: string;
  wasFenced: boolean;
}

/** It also takes a database that another has replaced already, and then leaves the binding alone. */
export async function fenceDatabase(rt: Runtime, execute: boolean): Promise<Fencing> {
  await checkSchema(rt.db);
  const rival = await findRival(rt, rt.names.scheduleReaders, (await readServer(rt.db)).name);
  return inSetupTurn(rt.db, async (tx) => {
    const parties = { ...rt, db: tx };
    const here = await thisDatabase(parties);
    if (execute && !here.fence) {
      const fence = randomUUID();
      await raiseFence(tx, fence);
      const bound = await readBinding(rt);
      if (bound && bound.id === here.id && !rival) await bind(parties, { ...bound, fence }, bound);
    }
    return { database: here.name, wasFenced: here.fence !== undefined };
  });
}
