import type { FarmStatus } from './status.ts';

const STEP_SECONDS = 5;
const POINTS = 120;
const A_MINUTE = 60 / STEP_SECONDS;

/** Each stream's depth and inflow over the last ten minutes. */
export class Trend {
  private readonly points: { step: number; depths: Map<string, number>; routed: Map<string, number> }[] = [];

  countRouted(stream: string, jobs: number): void {
    const { routed } = this.current();
    routed.set(stream, (routed.get(stream) ?? 0) + jobs);
  }

  /** Records `status`, and adds the trend to it. */
  extend(status: FarmStatus): void {
    const { depths, step } = this.current();
    status.depthStepSeconds = STEP_SECONDS;
    for (const stream of status.streams) {
      if (stream.waiting !== undefined) depths.set(stream.name, stream.waiting + (stream.retrying ?? 0));
      stream.depths = this.points.map((point) => point.depths.get(stream.name) ?? null);
      const recent = this.points.filter((point) => point.step > step - A_MINUTE);
      stream.routedLastMinute = recent.reduce((sum, { routed }) => sum + (routed.get(stream.name) ?? 0), 0);
    }
  }

  private current(): (typeof this.points)[number] {
    const step = Math.floor(performance.now() / 1000 / STEP_SECONDS);
    let last = this.points.at(-1);
    while (last?.step !== step) {
      last = { step: Math.max((last?.step ?? step - 1) + 1, step - POINTS), depths: new Map(), routed: new Map() };
      if (this.points.push(last) > POINTS) this.points.shift();
    }
    return last;
  }
}
