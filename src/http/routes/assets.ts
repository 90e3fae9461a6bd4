/** Serves the dashboard's files. Each has a route of its own, so no request ever names a path on disk. */
import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import type { FastifyInstance } from 'fastify';
import type { Access } from '../access.js';
import { callerOf } from '../gate.js';
import type { Site } from '../site.js';

// Where the build puts them. The path is the same from src/http and from dist/http.
const FOLDER = new URL('../../../dist/dashboard/', import.meta.url);
const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

export interface DashboardAccess {
  access: Access;
  who: string;
  /** Null at the root of a server that has several. */
  namespace: string | null;
}

/** What a browser shows when its user has declined to give a token. The stylesheets need one too, so it has none. */
export const SIGN_IN_PAGE = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><title>Sign in · Ripen</title>
<h1>Sign in to Ripen</h1>
<p>The token is missing or wrong. Give any user name, and as the password one from <code>ripen token create</code>,
or one of the server's: <code>RIPEN_HTTP_READ_TOKEN</code> to look, or <code>RIPEN_HTTP_TOKEN</code> to make changes too.
<p><a href="">Try again</a>`;

/** The same page is at the root and under each namespace's prefix, and asks which it is. */
export async function routeAssets(app: FastifyInstance, sites: readonly Site[]): Promise<void> {
  const namespaces = new Map([['', null as string | null]]);
  for (const { prefix, connections } of sites) namespaces.set(prefix, connections.names.namespace);
  for (const [prefix, namespace] of namespaces) {
    // The page cannot see which token the browser sends for it.
    app.get(`${prefix}/dashboard/access`, async (request): Promise<DashboardAccess> => {
      const { access, who } = callerOf(request);
      return { access, who, namespace };
    });
    // Its links are relative, and so is this one, since a proxy may add a prefix of its own.
    if (prefix) app.get(prefix, (_request, reply) => reply.redirect(`${namespace}/`));
  }
  for (const name of await readdir(FOLDER)) {
    const type = TYPES[extname(name)];
    if (!type) continue;
    const content = await readFile(new URL(name, FOLDER));
    for (const prefix of namespaces.keys()) {
      app.get(prefix + (name === 'index.html' ? '/' : `/dashboard/${name}`), (_request, reply) =>
        reply.type(type).send(content),
      );
    }
  }
}
