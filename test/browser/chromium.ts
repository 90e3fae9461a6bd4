import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
];

const FRUGAL = ['--disable-gpu', '--process-per-site'];

/** The zone is the process's own. An emulated one ends for all pages of a process when the first of them closes. */
export function launchChromium(timeZone) {
  const folders = process.env.PATH.split(delimiter);
  const executablePath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (!executablePath) throw new Error(`These tests need one of ${NAMES.join(', ')} on PATH.`);
  // Chromium's sandbox refuses to run as root.
  return chromium.launch({
    executablePath,
    env: { ...process.env, TZ: timeZone },
    args: [...OFFLINE, ...FRUGAL],
    chromiumSandbox: process.getuid?.() !== 0,
  });
}
