/** The program of the HTTP server's thread. thread.ts starts it. */
import { EventEmitter, once } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { Connections } from '../app/connections.js';
import { isRipenError } from '../core/errors.js';
import { startHttp } from './server.js';
import { sharedRead } from './shared-read.js';
import type { FromThread, ThreadData, ToThread } from './thread.js';

const { settings, env, options } = workerData as ThreadData;
const parent = parentPort as MessagePort;
const tell = (message: FromThread) => parent.postMessage(message);
const told = new EventEmitter();
parent.on('message', (message: ToThread) => told.emit(message.is, message));

// However many callers wait, the processors have one question to answer, and at most ten a second.
const askProcessors = sharedRead(100, async () => {
  tell({ is: 'asking' });
  return (await once(told, 'counters'))[0].counters;
});

const connections = new Connections(settings, env);
try {
  // The first check needs Kafka. Made at once, it lets reads work during a later outage. A failure is tried again.
  const checks = connections.namespaces.map((each) => each.runtime().catch(() => {}));
  if (checks.length === 1) await checks[0];
  const http = await startHttp(connections, options, askProcessors);
  tell({ is: 'listening', url: http.url });
  await once(told, 'stop');
  await http.stop();
} catch (error) {
  if (!isRipenError(error)) throw error;
  tell({ is: 'refused', code: error.code, message: error.message, field: error.field });
}
await connections.close();
// Ends this thread alone.
process.exit();
