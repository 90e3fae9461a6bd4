/** Preloaded in a soak, with --expose-gc. It notes what the process holds. */
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { openJournal } from '../journal.mjs';

const { dir, sampleEveryMs } = JSON.parse(process.env.FAULTS_PLAN);
const note = openJournal(dir, 'vitals');

setInterval(() => {
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  note({
    member: basename(process.cwd()),
    heapBytes: heapUsed + external,
    rssBytes: rss,
    handles: process.getActiveResourcesInfo().length,
    files: readdirSync('/dev/fd').length,
  });
}, sampleEveryMs).unref();
