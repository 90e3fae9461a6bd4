#!/usr/bin/env node
import { tuneHeap } from './heap.js';
import { reportFailure } from './output/failure.js';
import { flushed } from './output/output.js';
import { createProgram } from './program.js';

const STREAMING_COMMANDS = ['serve', 'import', 'delay-line'];

// A reader of stderr that has gone must not end a drain.
process.stderr.on('error', () => {});

try {
  await createProgram()
    .hook('preAction', (_, command) => {
      if (STREAMING_COMMANDS.includes(command.name())) tuneHeap();
    })
    .parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
await flushed();
// An open stdin, or a connection that is still being tried, must not keep a finished command alive.
process.exit();
