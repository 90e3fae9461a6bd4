// Takes a fresh clone to a built one. `npm start` and every test script begin with it.
await import('./install.mjs');
await import('./build.mjs');
