import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { Connections } from '../../src/app/connections.js';
import { startHttp } from '../../src/http/server.js';

export const JSON_BODY = { 'content-type': 'application/json' };
export const PASSWORD = 'database-password';

/** Starts a request, leaving its body to the caller. Unlike fetch, it sends the path and the Host as given. */
export function begin(url, method, path, headers = {}) {
  const outgoing = request(url, { method, path, headers, agent: false });
  const answer = once(outgoing, 'response').then(async ([incoming]) => {
    const body = await text(incoming);
    const isJson = incoming.headers['content-type']?.includes('json');
    return { status: incoming.statusCode, headers: incoming.headers, text: body, body: isJson && JSON.parse(body) };
  });
  // The server may close on a body that it has already refused.
  outgoing.on('error', () => {});
  return { outgoing, answer };
}

/** A body that is neither text nor bytes is sent as JSON. */
export function caller(url) {
  return (method, path, body?, headers = {}) => {
    const { outgoing, answer } = begin(url, method, path, { ...(body !== undefined && JSON_BODY), ...headers });
    outgoing.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
    return answer;
  };
}

/** An HTTP server whose Kafka and Postgres hang up on every connection. */
export async function withoutServers(finished, options = {}) {
  const away = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(away, 'listening');
  const address = `127.0.0.1:${away.address().port}`;
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const databaseUrl = `postgres://ripen:${PASSWORD}@${address}/ripen`;
  const connections = new Connections({ brokers: [address], databaseUrl, sendTimeout: '1s', logger }, {});
  const http = await startHttp(connections, { port: 0, ...options });
  finished(async () => {
    await http.stop();
    await connections.close();
    away.close();
  });
  return { ...http, connections, call: caller(http.url) };
}
