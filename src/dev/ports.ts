import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { RipenError } from '../core/errors.js';

export const LOOPBACK = '127.0.0.1';

const handedOut = new Set<number>();

/**
 * A loopback port that is free now, and that this process has not been given before. It lies below the range used for
 * outgoing connections, one of which could otherwise take it while a server is starting or down.
 */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < 200; tries++) {
    const port = randomInt(20_000, 32_768);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canBind(port)) return port;
  }
  throw new RipenError('overloaded', `no port from 20000 to 32767 is free on ${LOOPBACK}. Stop some servers.`);
}

function canBind(port: number): Promise<boolean> {
  return new Promise((done) => {
    const probe = createServer();
    probe.once('error', () => done(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => done(true)));
  });
}
