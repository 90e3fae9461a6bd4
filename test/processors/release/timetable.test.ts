import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Timetable } from '../../../src/processors/release/timetable.js';

test('gives what a stable sort by time would, and nothing whose time has not come', () => {
  const steps = fc.array(fc.record({ adds: fc.boolean(), time: fc.nat(8) }), { minLength: 80, maxLength: 80 });
  const property = fc.property(steps, (all) => {
    const timetable = new Timetable();
    const model = [];
    for (const step of all) {
      if (step.adds) {
        timetable.add(step.time, step);
        model.push(step);
        model.sort((a, b) => a.time - b.time);
      } else expect(timetable.take(step.time)).toBe(model[0]?.time <= step.time ? model.shift() : undefined);
      expect(timetable.soonest).toBe(model[0]?.time ?? Infinity);
    }
  });
  fc.assert(property, { seed: 1 });
});
