/** `ripen recover`: finds out what has happened to the servers, and mends what Ripen does not mend by itself. */
import type { Runtime } from '../../runtime/context.js';
import type { Finding, RecoveryOptions } from './finding.js';
import { findLostEffects } from './lost-effects.js';
import { findNewKafka } from './new-kafka.js';
import { findSetback } from './setback.js';

export async function findTrouble(rt: Runtime, options: RecoveryOptions = {}): Promise<Finding[]> {
  return [...(await findNewKafka(rt)), ...(await findSetback(rt, options)), ...(await findLostEffects(rt, options))];
}
