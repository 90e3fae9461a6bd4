// Names that a block in the docs may use without declaring them.
declare const ripen: import('ripen').Ripen;
declare const pool: import('pg').Pool;
declare const tx: import('pg').PoolClient;
declare const expect: typeof import('vitest').expect;
declare const userId: number;
declare const app: import('fastify').FastifyInstance;
