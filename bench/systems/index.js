import { startPeer } from './peer.js';
import { startRipen } from './ripen.js';

/** Starts the trial's system. Both kinds answer to the calls that harness/burst.js and harness/steady.js make. */
export const start = (trial, options) => (trial.system === 'ripen' ? startRipen : startPeer)(trial, options);
