/** Opening a broker's socket, and putting its failures into words. */
import net from 'node:net';
import type { TLSSocket } from 'node:tls';
import lazy from '#lazy';
import { messageOf, RipenError } from '../../core/errors.js';
import type { KafkaSettings } from '../types.js';
import { unavailable } from './failures.js';

const KEEP_ALIVE_MS = 30_000;
export const WITHOUT_TLS = 'To do without TLS, even for a password, set RIPEN_KAFKA_SSL=false.';

export function addressOf({ host, port }: { host: string; port: number }): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function parseAddress(address: string): { host: string; port: number } {
  const match = /^(?:\[([^\]]+)\]|([^:/@\s]+))(?::(\d+))?$/.exec(address);
  const host = match?.[1] ?? match?.[2];
  const port = Number(match?.[3] ?? 9092);
  if (host && port > 0 && port < 65_536) return { host, port };
  const shown = JSON.stringify(address.replace(/^.*@/, '…@'));
  throw new RipenError(
    'invalid-settings',
    `Kafka broker ${shown} is not an address. Write host:port, as in kafka:9092.`,
  );
}

export function openSocket(address: string, ssl: KafkaSettings['ssl'], onConnect: () => void): net.Socket {
  const { host, port } = parseAddress(address);
  const socket = ssl
    ? lazy
        .tls()
        .connect({ host, port, servername: net.isIP(host) ? undefined : host, ...(ssl === true ? {} : ssl) }, onConnect)
    : net.connect({ host, port }, onConnect);
  // A request's timer keeps the process alive. An idle socket does not.
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS).unref();
}

export function unreachable(address: string, reason: string): RipenError {
  return unavailable(`Kafka at ${address} is not answering (${reason}).`);
}

/** A failure while the connection was being set up, which TLS may be to blame for. */
export function connectFailure(address: string, error: unknown, socket?: net.Socket): RipenError {
  const { code, reason } = error as { code?: unknown; reason?: string };
  const distrusted = Boolean((socket as TLSSocket | undefined)?.authorizationError);
  if (!distrusted && !/^ERR_(SSL|TLS|OSSL)_|^EPROTO$/.test(String(code))) return unreachable(address, messageOf(error));
  const cause = (reason ?? messageOf(error)).trim();
  const way = `Check the certificates, and that this port speaks TLS. ${WITHOUT_TLS}`;
  return new RipenError('access-denied', `TLS with Kafka at ${address} failed (${cause}). ${way}`);
}
