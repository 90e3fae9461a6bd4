// graphile-worker, with its handlers given as many connections as Ripen has, in pg's pipeline mode.
import { forDrain as usual } from './graphile-worker.js';

export { producer, work } from './graphile-worker.js';
export const forDrain = { ...usual, pipelines: 20 };
