import { afterAll, expect, test } from 'vitest';
import { cachedToken } from '../../src/app/kafka-login.js';
import { resolveSettings } from '../../src/app/settings.js';
import { tokenServer } from '../support/token-server.js';

const SECRET = 'made:up +/secret%';
const server = await tokenServer(SECRET);
afterAll(() => server.stop());

const settings = (env, options = {}) => resolveSettings({ brokers: '127.0.0.1:9092', ...options }, env);
const oauth = (extra = {}) =>
  settings({
    RIPEN_KAFKA_SASL: 'OAUTHBEARER',
    RIPEN_KAFKA_OAUTH_TOKEN_URL: `${server.origin}/token`,
    RIPEN_KAFKA_OAUTH_CLIENT_ID: 'ripen',
    RIPEN_KAFKA_OAUTH_CLIENT_SECRET: SECRET,
    ...extra,
  }).sasl;

test('all connections share one token, asked for with the scope and an encoded secret', async () => {
  const sasl = oauth({ RIPEN_KAFKA_OAUTH_SCOPE: 'kafka write', RIPEN_KAFKA_OAUTH_EXTENSIONS: 'a=1, b=x=y' });
  const tokens = [...(await Promise.all([sasl.token(), sasl.token()])), await sasl.token()];
  expect(server.issued).toEqual([{ token: tokens[0], scope: 'kafka write' }]);
  expect(new Set(tokens).size).toBe(1);
  expect(sasl.extensions).toEqual({ a: '1', b: 'x=y' });
});

test.for([
  ['/token', 'access-denied', /refused the client \(invalid_client\).*CLIENT_SECRET/],
  ['/403', 'access-denied', /refused the client \(status 403\)/],
  ['/503', 'kafka-unavailable', /gave no token \(status 503\)/],
  ['/307', 'kafka-unavailable', /gave no token \(status 307\)/],
  ['/200', 'kafka-unavailable', /no access_token/],
])('a failure at %s is %s, and does not quote the secret', async ([path, code, reason]) => {
  const env = { RIPEN_KAFKA_OAUTH_TOKEN_URL: server.origin + path, RIPEN_KAFKA_OAUTH_CLIENT_SECRET: 'hush' };
  const error = await oauth(env)
    .token()
    .catch((error) => error);
  expect(error).toMatchObject({ code, message: expect.stringMatching(reason) });
  expect(error.message).not.toContain('hush');
});

test.for([
  [{ RIPEN_KAFKA_OAUTH_CLIENT_SECRET: '' }, /needs .*CLIENT_SECRET/],
  [{ RIPEN_KAFKA_OAUTH_TOKEN_URL: 'http://login.invalid/token' }, /must be an https URL/],
  [{ RIPEN_KAFKA_OAUTH_TOKEN_URL: 'https://a:b@login.invalid/token' }, /no password in it/],
  [{ RIPEN_KAFKA_OAUTH_EXTENSIONS: 'logicalCluster' }, /"logicalCluster" is not valid/],
  [{ RIPEN_KAFKA_OAUTH_EXTENSIONS: 'auth=other' }, /"auth" is not valid/],
  [{ RIPEN_KAFKA_OAUTH_EXTENSIONS: 'a=1\x01b=2' }, /"a" is not valid/],
  [{ RIPEN_KAFKA_SASL: '' }, /RIPEN_KAFKA_SASL must be one of .*oauthbearer/],
  [{ RIPEN_KAFKA_SASL: 'aws-msk-iam' }, /RIPEN_KAFKA_AWS_REGION/],
])('%j is refused before anything is contacted', ([env, reason]) => {
  expect(() => oauth(env)).toThrow(reason);
});

test('an IAM login turns TLS on', () => {
  expect(settings({ RIPEN_KAFKA_SASL: 'aws-msk-iam', AWS_REGION: 'eu-west-1' }).ssl).toBe(true);
});

test('a token is renewed from half its life on, and outlasts a token server that is away', async () => {
  let [nowMs, asked, isAway] = [0, 0, false];
  const obtain = async () => {
    asked++;
    if (isAway) throw new Error('away');
    return { value: `from ${nowMs}`, livesMs: 100_000 };
  };
  const token = cachedToken(obtain, () => nowMs);
  const at = async (ms) => {
    nowMs = ms;
    const value = await token().catch((error) => error.message);
    await new Promise(setImmediate);
    return [value, asked];
  };
  expect(await at(0)).toEqual(['from 0', 1]);
  expect(await at(49_000)).toEqual(['from 0', 1]);
  expect(await at(50_000)).toEqual(['from 0', 2]);
  expect(await at(50_001)).toEqual(['from 50000', 2]);
  isAway = true;
  expect(await at(100_000)).toEqual(['from 50000', 3]);
  expect(await at(100_500)).toEqual(['from 50000', 3]);
  expect(await at(140_000)).toEqual(['away', 4]);
  isAway = false;
  expect(await at(141_000)).toEqual(['from 141000', 5]);
});

test.for([
  ['plain', undefined, true],
  ['plain', 'false', false],
  ['scram-sha-512', undefined, false],
])('with SASL %s and RIPEN_KAFKA_SSL=%s, TLS is %s', ([mechanism, flag, ssl]) => {
  const env = { KAFKA_BROKERS: 'kafka:9092', RIPEN_KAFKA_SSL: flag };
  expect(resolveSettings({ sasl: { mechanism, username: 'u', password: 'p' } }, env).ssl).toBe(ssl);
});
