import { NestFactory } from '@nestjs/core';
import { TrialsModule } from './trials.module.js';

const app = await NestFactory.create(TrialsModule);
// Without this, SIGTERM ends the process at once, and no shutdown hook runs.
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
