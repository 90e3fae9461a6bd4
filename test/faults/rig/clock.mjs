/** A clock for one server, which libfaketime shifts. The machine's own clock, and every other process's, stay as they are. */
import { chmodSync, existsSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A server notices a step within this long. */
export const CLOCK_LAG_MS = 2000;

function library() {
  const candidates = ['', ...readdirSync('/usr/lib')].map((dir) => join('/usr/lib', dir, 'faketime/libfaketime.so.1'));
  const found = candidates.find(existsSync);
  if (!found) throw new Error("Stepping a server's clock needs libfaketime. On Debian: apt-get install faketime");
  return found;
}

/** Start the server with `env`. */
export function steppedClock() {
  const dir = mkdtempSync(join(tmpdir(), 'ripen-clock-'));
  // Postgres may run as another user.
  chmodSync(dir, 0o755);
  const file = join(dir, 'offset');
  function shift(ms) {
    writeFileSync(`${file}.new`, `${ms < 0 ? '' : '+'}${ms / 1000}\n`, { mode: 0o644 });
    renameSync(`${file}.new`, file);
  }
  shift(0);
  const env = {
    LD_PRELOAD: library(),
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_CACHE_DURATION: '1',
    // As when a real clock is stepped, timers go on. Without the second setting, each of Java's waits would spin.
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
    NO_FAKE_STAT: '1',
  };
  return { env, shift, remove: () => rmSync(dir, { recursive: true }) };
}

// Kafka's controller writes twice a second even when idle, and lets each write linger by the wall clock. One that is
// lingering as the clock goes back an hour holds up every change to topics for that hour.
export const UNLINGERING = { 'controller.quorum.append.linger.ms': 0, 'metadata.max.idle.interval.ms': 0 };
