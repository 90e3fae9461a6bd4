/** Reads the SASL settings from the environment, and gets the tokens of the two logins that need them. */
import { messageOf, RipenError } from '../core/errors.js';
import type { Sasl } from '../kafka/types.js';

type Environment = Readonly<Record<string, string | undefined>>;

export interface Token {
  value: string;
  livesMs: number;
}

const PASSWORD_MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;
const MSK_IAM = 'aws-msk-iam';
const MSK_SIGNER: string = 'aws-msk-iam-sasl-signer-js';
const TOKEN_TIMEOUT_MS = 10_000;
/** For an answer without `expires_in`, which is optional. */
const ASSUMED_LIFE_S = 60;
const RETRY_AFTER_MS = 1000;
/** The errors of RFC 6749. Any other words of a token server are left out, as they may quote the secret. */
const OAUTH_ERROR = /^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$/;

const badSetting = (message: string) => new RipenError('invalid-settings', message);

export function saslFrom(env: Environment): Sasl | undefined {
  const { RIPEN_KAFKA_USERNAME: username, RIPEN_KAFKA_PASSWORD: password } = env;
  const name = env.RIPEN_KAFKA_SASL?.toLowerCase();
  if (name === 'oauthbearer') {
    const extensions = extensionsFrom(env.RIPEN_KAFKA_OAUTH_EXTENSIONS);
    return { mechanism: name, token: cachedToken(clientCredentials(env)), extensions };
  }
  if (name === MSK_IAM) return { mechanism: 'oauthbearer', token: cachedToken(mskIam(env)) };
  if (!name && !username && !password && !env.RIPEN_KAFKA_OAUTH_TOKEN_URL) return undefined;
  const mechanism = PASSWORD_MECHANISMS.find((candidate) => candidate === name);
  if (!mechanism) {
    throw badSetting(`RIPEN_KAFKA_SASL must be one of ${PASSWORD_MECHANISMS.join(', ')}, oauthbearer, ${MSK_IAM}.`);
  }
  if (!username || !password) throw badSetting('RIPEN_KAFKA_SASL needs RIPEN_KAFKA_USERNAME and RIPEN_KAFKA_PASSWORD.');
  return { mechanism, username, password };
}

/** By RFC 7628. The login's fields are separated by a control character, so a value must hold none. */
export function checkSasl(sasl: Sasl | undefined): Sasl | undefined {
  if (sasl?.mechanism !== 'oauthbearer') return sasl;
  for (const [name, value] of Object.entries(sasl.extensions ?? {})) {
    if (/^(?!auth$)[A-Za-z]+$/.test(name) && typeof value === 'string' && /^[ -~]+$/.test(value)) continue;
    const rule = 'A name is letters only, and not "auth". A value is printable ASCII, as in logicalCluster=lkc-1';
    throw badSetting(`the SASL extension ${JSON.stringify(name)} is not valid. ${rule}.`);
  }
  return sasl;
}

function extensionsFrom(list = ''): Record<string, string> {
  const pairs = list.split(',').filter((pair) => pair.trim());
  return Object.fromEntries(
    pairs.map((pair) => {
      const [name = '', ...value] = pair.split('=');
      return [name.trim(), value.join('=').trim()];
    }),
  );
}

/**
 * One token serves all connections. From half its life on, the next is fetched in the background, so a token server
 * that is slow or away for a while costs nothing.
 */
export function cachedToken(obtain: () => Promise<Token>, now = Date.now): () => Promise<string> {
  let held: { value: string; renewAt: number; lastUseAt: number } | undefined;
  let renewal: Promise<string> | undefined;
  let nextTryAt = 0;

  async function renew(): Promise<string> {
    const askedAt = now();
    nextTryAt = Infinity;
    try {
      const { value, livesMs } = await obtain();
      held = { value, renewAt: askedAt + livesMs / 2, lastUseAt: askedAt + livesMs * 0.9 };
      nextTryAt = 0;
      return value;
    } catch (error) {
      nextTryAt = now() + RETRY_AFTER_MS;
      throw error;
    }
  }

  return async () => {
    if (!renewal || now() >= Math.max(nextTryAt, held?.renewAt ?? 0)) {
      renewal = renew();
      renewal.catch(() => {});
    }
    return held && now() < held.lastUseAt ? held.value : renewal;
  };
}

function clientCredentials(env: Environment): () => Promise<Token> {
  const { RIPEN_KAFKA_OAUTH_CLIENT_ID: id, RIPEN_KAFKA_OAUTH_CLIENT_SECRET: secret } = env;
  const { RIPEN_KAFKA_OAUTH_TOKEN_URL: address, RIPEN_KAFKA_OAUTH_SCOPE: scope } = env;
  if (!address || !id || !secret) {
    const needed = 'RIPEN_KAFKA_OAUTH_TOKEN_URL, RIPEN_KAFKA_OAUTH_CLIENT_ID and RIPEN_KAFKA_OAUTH_CLIENT_SECRET';
    throw badSetting(`RIPEN_KAFKA_SASL=oauthbearer needs ${needed}.`);
  }
  const url = tokenUrl(address);
  const server = `The token server at ${url.host}`;
  const login = Buffer.from(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`).toString('base64');
  const away = (reason: string) =>
    new RipenError('kafka-unavailable', `${server} gave no token (${reason}). Check RIPEN_KAFKA_OAUTH_TOKEN_URL.`);

  return async () => {
    const response = await fetch(url, {
      method: 'POST',
      headers: { authorization: `Basic ${login}`, accept: 'application/json' },
      body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
      redirect: 'manual',
      signal: AbortSignal.timeout(TOKEN_TIMEOUT_MS),
    }).catch((error) => {
      throw away(messageOf(error.cause ?? error));
    });
    const { status } = response;
    const answer = ((await response.json().catch(() => null)) ?? {}) as Record<string, unknown>;
    if (status === 400 || status === 401 || status === 403) {
      const reason = OAUTH_ERROR.test(String(answer.error)) ? answer.error : `status ${status}`;
      const way = 'Check RIPEN_KAFKA_OAUTH_CLIENT_ID, RIPEN_KAFKA_OAUTH_CLIENT_SECRET and RIPEN_KAFKA_OAUTH_SCOPE.';
      throw new RipenError('access-denied', `${server} refused the client (${reason}). ${way}`);
    }
    if (!response.ok) throw away(`status ${status}`);
    if (typeof answer.access_token !== 'string') throw away('its answer has no access_token');
    return { value: answer.access_token, livesMs: 1000 * (Number(answer.expires_in) || ASSUMED_LIFE_S) };
  };
}

function tokenUrl(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  const isLocal = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url?.hostname ?? '');
  const isPrivate = url?.protocol === 'https:' || (url?.protocol === 'http:' && isLocal);
  if (url && isPrivate && !url.username && !url.password) return url;
  throw badSetting('RIPEN_KAFKA_OAUTH_TOKEN_URL must be an https URL, or http on loopback, with no password in it.');
}

/** The token is a signed URL, which AWS's signer makes from whatever credentials the AWS SDK finds. */
function mskIam(env: Environment): () => Promise<Token> {
  const region = env.RIPEN_KAFKA_AWS_REGION || env.AWS_REGION;
  if (!region) throw badSetting(`RIPEN_KAFKA_SASL=${MSK_IAM} needs the cluster's region in RIPEN_KAFKA_AWS_REGION.`);
  return async () => {
    // Named by a variable, so that a bundler neither demands the optional package nor packs the AWS SDK.
    const signer = await import(/* webpackIgnore: true */ MSK_SIGNER).catch(() => {
      throw badSetting(`RIPEN_KAFKA_SASL=${MSK_IAM} needs AWS's signer. Run \`npm install ${MSK_SIGNER}\`.`);
    });
    try {
      const { token, expiryTime } = await signer.generateAuthToken({ region });
      return { value: token, livesMs: expiryTime - Date.now() };
    } catch (error) {
      // AWS's sources of credentials are servers too, and may be back in a moment.
      const cause = `AWS's signer gave no token (${messageOf(error)})`;
      throw new RipenError('kafka-unavailable', `${cause}. Check this process's AWS credentials or role.`);
    }
  };
}
