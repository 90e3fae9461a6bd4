const TIMEOUT_MS = 40_000;

/** A number too large for JavaScript keeps its digits, in browsers that can, so that a payload is shown as it is. */
function parse(text) {
  const isRounded = (value) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return JSON.parse(text, (_, value, context) => (context && isRounded(value) ? JSON.rawJSON(context.source) : value));
}

/** Calls the server that served this page. Rejects with a message fit to show. */
export async function call(method, path, { query = {}, body } = {}) {
  // Relative, so that a proxy may add a prefix, and without any user name or password, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, {
    method,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body && { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } }),
  }).catch(() => {
    throw new Error('The server does not answer. Check that `ripen serve` is running.');
  });
  const answer = await response
    .text()
    .then(parse)
    .catch(() => undefined);
  if (response.ok && answer) return answer;
  throw new Error(answer?.detail ?? `The server answered with status ${response.status}.`);
}

export const get = (path, query) => call('GET', path, { query });
