/**
 * The key under which releases 0.1 and 0.2 stored a whole file's position in `resends`. Import still sends it, so that
 * such a file is recognised while its row is kept. Those stored keys fix every byte that is hashed here.
 */

import { createHash } from 'node:crypto';
import type { Meaning } from './commands.js';
import type { Row } from './fields.js';
import { compact } from './json-text.js';

export class FileKey {
  private readonly hash = createHash('sha256').update('ripen import 1\n');

  add({ extras, orderKeyMember }: Row, { input, payload, headerList }: Meaning): void {
    const fields = JSON.stringify('orderKey' in input ? { ...input, orderKey: undefined } : input);
    const headers = headerList?.map(({ name, value }) => [name, value?.toString('base64')]);
    const hashed = orderKeyMember
      ? `{${(extras ?? []).toSpliced(orderKeyMember.at, 0, orderKeyMember.text)}}`
      : payload;
    const text = typeof hashed === 'string' ? compact(hashed) : hashed ? `=${hashed.toString('base64')}` : '';
    this.hash.update(`${fields}\t${text}\t${headers ? JSON.stringify(headers) : ''}\n`);
  }

  digest(): Buffer {
    return this.hash.digest().subarray(0, 16);
  }
}
