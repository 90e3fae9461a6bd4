// One Ripen client for the whole application. Inject it with `@Inject(RIPEN)`.
import { Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { connect, type Ripen } from 'ripen';

export const RIPEN = Symbol('Ripen');

@Module({
  providers: [{ provide: RIPEN, useFactory: () => connect() }],
  exports: [RIPEN],
})
export class RipenModule implements OnApplicationShutdown {
  constructor(@Inject(RIPEN) private readonly ripen: Ripen) {}

  /** Nest calls this last, when the requests that may still schedule have been answered. */
  async onApplicationShutdown(): Promise<void> {
    await this.ripen.close();
  }
}
