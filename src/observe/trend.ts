import type { FarmStatus } from './status.ts';

const STEP_SECONDS = 5;
const POINTS = 120;
const A_MINUTE = 60;

const nowSeconds = (): number => performance.now() / 1000;

/** Each stream's depth over the last ten minutes, and its inflow over the last one. */
export class Trend {
  private readonly points: { step: number; depths: Map<string, number> }[] = [];
  /** By stream: jobs routed, in spans of a second from the first of each. */
  private readonly routed = new Map<string, { at: number; jobs: number }[]>();

  countRouted(stream: string, jobs: number): void {
    const spans = this.routed.getOrInsertComputed(stream, () => []);
    const [last, at] = [spans.at(-1), nowSeconds()];
    if (last && at - last.at < 1) last.jobs += jobs;
    else if (spans.push({ at, jobs }) > A_MINUTE * 2) spans.shift();
  }

  /** Records `status`, and adds the trend to it. */
  extend(status: FarmStatus): void {
    const [{ depths }, now] = [this.current(), nowSeconds()];
    status.depthStepSeconds = STEP_SECONDS;
    for (const stream of status.streams) {
      if (stream.waiting !== undefined) depths.set(stream.name, stream.waiting + (stream.retrying ?? 0));
      stream.depths = this.points.map((point) => point.depths.get(stream.name) ?? null);
      const recent = (this.routed.get(stream.name) ?? []).filter(({ at }) => at > now - A_MINUTE);
      const jobs = (stream.routedLastMinute = recent.reduce((sum, span) => sum + span.jobs, 0));
      // A single batch has no rate of its own.
      const seconds = recent.length > 2 ? now - (recent[0]?.at ?? 0) : A_MINUTE;
      stream.routedAMinute = Math.round((jobs * A_MINUTE) / seconds);
    }
  }

  private current(): (typeof this.points)[number] {
    const step = Math.floor(nowSeconds() / STEP_SECONDS);
    let last = this.points.at(-1);
    while (last?.step !== step) {
      last = { step: Math.max((last?.step ?? step - 1) + 1, step - POINTS), depths: new Map() };
      if (this.points.push(last) > POINTS) this.points.shift();
    }
    return last;
  }
}
