/**
 * Libraries that most producers never call, and that are needed where nothing can be awaited. Each is loaded at its
 * first use. This file is CommonJS because a plain `require` is the one synchronous load that every bundler follows.
 * scripts/bundle.mjs writes the files in `vendor/`.
 */

export = {
  cronParser: (): typeof import('cron-parser') => require('./vendor/cron-parser.cjs'),
  cronstrue: (): typeof import('cronstrue') => require('./vendor/cronstrue.cjs'),
  pg: (): typeof import('pg') => require('pg'),
  pino: (): typeof import('pino') => require('pino'),
  snappy: (): typeof import('hysnappy') => require('./vendor/hysnappy.cjs'),
  temporal: (): typeof import('temporal-polyfill') => require('./vendor/temporal-polyfill.cjs'),
  tls: (): typeof import('node:tls') => require('node:tls'),
  zstd: (): typeof import('fzstd') => require('fzstd'),
};
