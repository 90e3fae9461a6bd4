// What a request to `serve --port` must carry. The harness gives `serve` and the workers the same token.
import { randomUUID } from 'node:crypto';

export const TOKEN = process.env.RIPEN_HTTP_TOKEN ?? randomUUID();
export const API_HEADERS = { 'content-type': 'application/json', authorization: `Bearer ${TOKEN}` };
