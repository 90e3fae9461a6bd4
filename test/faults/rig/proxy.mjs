/** A TCP proxy on loopback that stands for the network in front of one server. */
import { once } from 'node:events';
import net from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** `watch()` gives each connection a `{ request(chunk), isWriteReply(chunk), clientId? }`, which sees every byte. */
export async function startProxy(port, targetPort, watch) {
  const links = new Set();
  const proxy = {
    links,
    /** Where new connections go. */
    targetPort,
    /** While set, new connections begin stalled. */
    stallsNew: false,
    /** Asked about each request, with its Kafka client id. True cuts the connection instead of passing it on. */
    refuses: () => false,
    /** Asked about each reply to a write. True drops it, and cuts the connection. */
    dropsReply: () => false,
    close() {
      server.close();
      for (const link of links) link.cut();
    },
  };
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const link = new Link(client, proxy.targetPort, watch(), proxy);
    if (proxy.stallsNew) link.stall();
  });
  await once(server.listen(port, LOOPBACK), 'listening');
  return proxy;
}

class Link {
  #sockets;
  #proxy;
  /** What a stall holds back, in order. */
  #held;

  constructor(client, port, watcher, proxy) {
    const server = net.connect({ host: LOOPBACK, port, allowHalfOpen: true, noDelay: true });
    this.#sockets = [client, server];
    this.#proxy = proxy;
    proxy.links.add(this);
    client.on('data', (chunk) => {
      watcher.request(chunk);
      if (proxy.refuses(watcher.clientId)) this.cut();
      else this.#pass(server, () => server.write(chunk));
    });
    server.on('data', (chunk) => {
      if (watcher.isWriteReply(chunk) && proxy.dropsReply()) this.cut();
      else this.#pass(client, () => client.write(chunk));
    });
    // As in TCP, what was sent before a close still arrives after a stall, and what was sent before a reset does not.
    client.on('end', () => this.#pass(server, () => server.end()));
    server.on('end', () => this.#pass(client, () => client.end()));
    for (const socket of this.#sockets) {
      socket.on('error', () => this.cut());
      socket.on('close', () => this.#sockets.every(({ destroyed }) => destroyed) && proxy.links.delete(this));
    }
  }

  cut() {
    this.#proxy.links.delete(this);
    for (const socket of this.#sockets) {
      if (socket.connecting || socket.destroyed || socket.writableEnded) socket.destroy();
      else socket.resetAndDestroy();
    }
  }

  /** Ends one direction, and leaves the other open. */
  halfClose(towardsClient) {
    this.#sockets[towardsClient ? 0 : 1].end();
  }

  stall() {
    this.#held ??= [];
  }

  resume() {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const [socket, step] of held) this.#pass(socket, step);
  }

  #pass(socket, step) {
    if (this.#held) this.#held.push([socket, step]);
    else if (socket.writable) step();
  }
}

export function watchPostgres() {
  return { request() {}, isWriteReply: (chunk) => chunk.includes('C\0\0\0\x0bCOMMIT\0') };
}

const PRODUCE = 0;
const CLIENT_ID_AT = 14;

/** Whether a client of a controller is this node: by its heartbeats, or by its copy of the metadata log. */
export const isNode = (id) => (clientId) => clientId === String(id) || clientId === `raft-client-${id}`;

/** A broker answers each connection's requests in order. */
export function watchKafka() {
  const asked = [];
  const requestsIn = frameHeads();
  const repliesIn = frameHeads();
  let opening = Buffer.alloc(0);
  return {
    /** From the header of the connection's first request. */
    clientId: undefined,
    request(chunk) {
      asked.push(...requestsIn(chunk).map((head) => head.readInt16BE(4)));
      if (this.clientId !== undefined) return;
      opening = Buffer.concat([opening, chunk]);
      const end = opening.length < CLIENT_ID_AT ? Infinity : CLIENT_ID_AT + opening.readInt16BE(CLIENT_ID_AT - 2);
      if (end <= opening.length) this.clientId = opening.toString('utf8', CLIENT_ID_AT, end);
    },
    isWriteReply: (chunk) => asked.splice(0, repliesIn(chunk).length).includes(PRODUCE),
  };
}

/** Returns a function that is fed a stream of size-prefixed frames, and gives the first 8 bytes of each. */
function frameHeads() {
  let head = Buffer.alloc(0);
  let skip = 0;
  return (chunk) => {
    const heads = [];
    let at = skip;
    while (at < chunk.length) {
      const wanted = 8 - head.length;
      head = Buffer.concat([head, chunk.subarray(at, at + wanted)]);
      at = Math.min(at + wanted, chunk.length);
      if (head.length < 8) break;
      heads.push(head);
      at += head.readInt32BE(0) - 4;
      head = Buffer.alloc(0);
    }
    skip = at - chunk.length;
    return heads;
  };
}
