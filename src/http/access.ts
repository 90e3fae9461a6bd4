/**
 * Who may call. In `ripen dev`, being on this machine is the credential, so a web page must not borrow it: the Host
 * check stops DNS rebinding, and the Origin check stops requests from other sites. With a token any Host will do, since
 * a proxy may give the server any name, and a rebound page does not have the token.
 */
import { timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIP } from 'node:net';
import type { Environment } from '../app/settings.js';
import { RipenError } from '../core/errors.js';
import { quote } from '../core/input/bad-input.js';
import { digestOf } from '../ops/tokens.js';
import { Refusal } from './problems.js';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

const SHORTEST_TOKEN = 16;
const MAKE_ONE = 'Make one with `openssl rand -hex 24`.';
const HOST_HEADER = /^(?:\[([^\]]+)\]|([^:]+))(?::\d+)?$/;

/** Judged by spelling alone: what another name resolves to can change. */
export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? host.toLowerCase() === 'localhost' : LOOPBACK.check(host, family === 4 ? 'ipv4' : 'ipv6');
}

export function checkHost({ host = '' }: IncomingHttpHeaders): void {
  const [, bracketed, plain] = HOST_HEADER.exec(host) ?? [];
  if (isLoopback(bracketed ?? plain ?? '')) return;
  const wayOut = 'Use localhost or 127.0.0.1, or set RIPEN_HTTP_TOKEN on the server to allow other names.';
  throw new Refusal(403, 'forbidden-host', `Host ${quote(host)} is not a loopback address. ${wayOut}`);
}

/** The scheme is not compared, because a proxy may end TLS. */
export function checkOrigin({ origin, host = '' }: IncomingHttpHeaders): void {
  if (origin === undefined || origin.replace(/^https?:\/\//, '') === host.toLowerCase()) return;
  const wayOut = 'Call the API from a server, or make your proxy pass the Host header on.';
  throw new Refusal(403, 'forbidden-origin', `Origin ${quote(origin)} is another site. ${wayOut}`);
}

/** An empty token counts as none. */
export interface Tokens {
  /** Allows everything. */
  token?: string | undefined;
  /** Allows reads and metrics. Where it is the only token, nothing can be changed through this server. */
  readToken?: string | undefined;
  /** Allows only metrics. */
  metricsToken?: string | undefined;
}

export type Access = 'write' | 'read' | 'metrics';

const OPERATORS_TOKENS = [
  { option: 'token', variable: 'RIPEN_HTTP_TOKEN', access: 'write' },
  { option: 'readToken', variable: 'RIPEN_HTTP_READ_TOKEN', access: 'read' },
  { option: 'metricsToken', variable: 'RIPEN_HTTP_METRICS_TOKEN', access: 'metrics' },
] as const;

export function tokensOf(env: Environment): Tokens {
  return Object.fromEntries(OPERATORS_TOKENS.map(({ option, variable }) => [option, env[variable]]));
}

/** Those that are set, from the one that allows most. */
function given(tokens: Tokens) {
  return OPERATORS_TOKENS.map((each) => ({ ...each, value: tokens[each.option] ?? '' })).filter(({ value }) => value);
}

export function hasAny(tokens: Tokens): boolean {
  return given(tokens).length > 0;
}

export function checkTokens(tokens: Tokens): void {
  for (const { variable, value } of given(tokens)) {
    const first = given(tokens).find((each) => each.value === value)?.variable;
    const fault = first === variable ? faultOf(value) : `is the same as ${first}, so it would allow as much`;
    if (fault) throw new RipenError('invalid-settings', `${variable} ${fault}. ${MAKE_ONE}`);
  }
}

function faultOf(token: string): string | undefined {
  if (!/^[!-~]+$/.test(token)) return 'has a space, a line break or a character outside ASCII';
  return token.length < SHORTEST_TOKEN ? `has under ${SHORTEST_TOKEN} characters, so it could be guessed` : undefined;
}

/** Which of the operator's tokens the caller has sent, if any. */
export function operatorOf(headers: IncomingHttpHeaders, tokens: Tokens): { who: string; access: Access } | undefined {
  const sent = given(tokens).find(({ value }) => hasToken(headers, value));
  return sent && { who: sent.variable, access: sent.access };
}

/** By what is allowed, so that a new route is closed to the lesser tokens without being listed here. */
export function checkAccess(access: Access, method: string, route: string | undefined): void {
  if (access === 'metrics' && route !== '/metrics') {
    throw new Refusal(403, 'metrics-only', 'this token allows only /metrics. For anything else, send another.');
  }
  if (access === 'write' || method === 'GET' || method === 'HEAD') return;
  throw new Refusal(403, 'read-only', 'this token allows only reads. To change anything, send one that may write.');
}

/** Digests have one length, so the time taken tells nothing about the token's. */
function hasToken(headers: IncomingHttpHeaders, token: string): boolean {
  return timingSafeEqual(digestOf(tokenIn(headers)), digestOf(token));
}

/** A Bearer token, or the Basic password, which a browser can send when it opens a page. Empty if there is neither. */
export function tokenIn({ authorization = '' }: IncomingHttpHeaders): string {
  const [, scheme = '', credentials = ''] = /^(bearer|basic) +(.*)$/i.exec(authorization) ?? [];
  if (scheme.toLowerCase() !== 'basic') return credentials;
  const pair = Buffer.from(credentials, 'base64').toString();
  return pair.slice(pair.indexOf(':') + 1);
}
