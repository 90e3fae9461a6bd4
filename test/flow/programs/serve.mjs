// Serves the roles named as arguments, or all. CLOCK_SKEW_MS makes this machine's date wrong.
const realNow = Date.now;
Date.now = () => realNow() + Number(process.env.CLOCK_SKEW_MS ?? 0);

const { serve } = await import('ripen');
const roles = process.argv.slice(2);
const server = await serve({ roles: roles.length > 0 ? roles : undefined, sessionTimeout: '3s', poolSize: 4 });
process.on('SIGTERM', () => server.stop());
console.log('ready');
