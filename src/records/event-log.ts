import type { Broker } from '../farm/broker.ts';
import type { Checkpoint } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { Turns } from '../system/async.ts';
import { arrivalOf, type StoredEvent } from './events.ts';

const MESSAGE_BYTES = 256 * 1024;
const ROUTED_AN_EVENT = 64;

/** Events on their way to the events stream, in order. What a flush could not store is kept for the next. */
export class EventLog {
  /** The sequence of its last confirmed message. */
  lastSeq = 0;
  pendingBytes = 0;
  private readonly broker: Broker;
  private readonly subject: string;
  private readonly turns = new Turns();
  /** As JSON, so that a job's objects need not outlive its write. */
  private readonly pending: string[] = [];
  private checkpointed: Checkpoint | undefined;

  constructor(broker: Broker, subject = broker.names.record('farm')) {
    this.broker = broker;
    this.subject = subject;
  }

  add(event: StoredEvent): void {
    const json = JSON.stringify(event);
    this.pending.push(json);
    this.pendingBytes += json.length;
  }

  /** Jobs that the forwarder has written to one stream, at `first` and on. */
  addRouted(jobs: readonly Outgoing[], first: number): void {
    if (jobs.some(({ refusal, origin, parked }) => refusal ?? origin ?? parked))
      return jobs.forEach((job, index) => this.add(arrivalOf(job, first + index, 'routed')));
    for (let start = 0; start < jobs.length; start += ROUTED_AN_EVENT) {
      this.add({
        kind: 'routed',
        stream: jobs[0]?.destination ?? '',
        first: first + start,
        jobs: jobs
          .slice(start, start + ROUTED_AN_EVENT)
          .map((job) => [job.ticket, job.jobId, job.priority, job.route, job.revision]),
      });
    }
  }

  /** Resolves once everything added so far is stored, and then `checkpoint`. */
  flush(checkpoint?: Checkpoint): Promise<void> {
    return this.turns.take(async () => {
      let left = this.pending.length;
      while (left > 0) left -= await this.send(left, checkpoint);
      if (checkpoint && this.checkpointed !== checkpoint) await this.send(0, checkpoint);
    });
  }

  /** For what frees a full store, and so must not wait for it. What is not stored goes with the next flush. */
  tryFlush(): Promise<boolean> {
    return this.flush().then(
      () => true,
      () => false,
    );
  }

  /** Stores as many of the first `most` events as suit one message, with `checkpoint` if those are all. */
  private async send(most: number, checkpoint: Checkpoint | undefined): Promise<number> {
    const { broker, pending } = this;
    const extra = checkpoint ? `,"checkpoint":${JSON.stringify(checkpoint)}` : '';
    const room = Math.min(MESSAGE_BYTES, broker.maxPayload / 2);
    let [count, bytes] = [0, 0];
    while (count < most && (count === 0 || bytes + Buffer.byteLength(pending[count] ?? '') < room))
      bytes += Buffer.byteLength(pending[count++] ?? '');
    const isLast = count === most && checkpoint !== undefined;
    const body = Buffer.from(`{"events":[${pending.slice(0, count).join()}]${isLast ? extra : ''}}`);
    // An event that the broker can never take would hold up all later ones.
    if (body.length <= broker.maxPayload) {
      const subject = isLast ? broker.names.record('checkpoint') : this.subject;
      this.lastSeq = (await broker.js.publish(subject, body, { timeout: 2000, retries: 1 })).seq;
    }
    if (isLast) this.checkpointed = checkpoint;
    for (const json of pending.splice(0, count)) this.pendingBytes -= json.length;
    return count;
  }
}
