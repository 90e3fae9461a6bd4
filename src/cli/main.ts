#!/usr/bin/env node
import { reportFailure } from './failure.js';
import { flushed } from './output.js';
import { createProgram } from './program.js';

// A reader of stderr that has gone must not end a drain.
process.stderr.on('error', () => {});

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
await flushed();
// An open stdin, or a connection that is still being tried, must not keep a finished command alive.
process.exit();
