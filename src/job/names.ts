import type { Shelf } from './priority.ts';
import type { Reason } from './reasons.ts';

export const DEFAULT_NAMESPACE = 'render';

/** Safe as a subject token, a stream name, a file name and a metric label. */
export const NAME_PATTERN = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;

/** Every stream, bucket and subject of one farm. A `stream` argument is a name from routes.yaml, or a wildcard. */
export class Names {
  readonly incoming: string;
  readonly deadLetters: string;
  readonly overflow: string;
  readonly events: string;
  readonly acks: string;
  readonly notices: string;
  /** Only layout 1 wrote this one. */
  readonly ledger: string;
  readonly stateBucket: string;
  readonly runsBucket: string;
  readonly submit: string;
  /** Built once, since the router needs one for every job. */
  private readonly jobSubjects = new Map<string, Partial<Record<Shelf | '*', string>>>();
  readonly namespace: string;

  constructor(namespace: string) {
    this.namespace = namespace;
    this.incoming = `${namespace}-incoming`;
    this.deadLetters = `${namespace}-dead-letter`;
    this.overflow = `${namespace}-overflow`;
    // No name in routes.yaml starts with an underscore, so no farm has a stream that these would clash with.
    this.events = `_${namespace}-events`;
    this.acks = `_${namespace}-acks`;
    this.notices = `${namespace}-notices`;
    this.ledger = `${namespace}-ledger`;
    this.stateBucket = `${namespace}-state`;
    this.runsBucket = `${namespace}-runs`;
    this.submit = `${namespace}.incoming`;
  }

  get systemStreams(): string[] {
    const buckets = [this.stateBucket, this.runsBucket].map((bucket) => `KV_${bucket}`);
    return [this.incoming, this.deadLetters, this.overflow, this.events, this.acks, this.notices, ...buckets];
  }

  /** What the broker calls a tier stream. */
  tierStream(stream: string): string {
    return this.namespace === DEFAULT_NAMESPACE ? stream : `${this.namespace}-${stream}`;
  }

  /** The reverse of `tierStream`. */
  streamOf(brokerStream: string): string {
    return this.systemStreams.includes(brokerStream) ? brokerStream : brokerStream.slice(this.tierStream('').length);
  }

  jobs(stream: string, shelf: Shelf | '*'): string {
    const subjects = this.jobSubjects.get(stream) ?? this.jobSubjects.getOrInsert(stream, {});
    return (subjects[shelf] ??= `${this.namespace}.jobs.${stream}.${shelf}`);
  }

  dead(reason: Reason | '*'): string {
    return `${this.namespace}.dead.${reason}`;
  }

  overflowPart(key: string, part: 'body' | 'headers' | '*'): string {
    return `${this.namespace}.overflow.${key}.${part}`;
  }

  /** A subject of the events stream: the lead's and the operators', or the one whose messages bear a checkpoint. */
  record(kind: 'farm' | 'checkpoint' | '>'): string {
    return `${this.namespace}.record.${kind}`;
  }

  /** Where a pool's workers record their attempts. */
  poolRecord(stream: string): string {
    return `${this.namespace}.record.pool.${stream}`;
  }

  /** What the lead router must act on. It waits in a stream until the router has. */
  notice(kind: string): string {
    return `${this.namespace}.notices.${kind}`;
  }

  failures(stream: string): string {
    return this.notice(`failed.${stream}`);
  }

  get orders(): string {
    return this.notice('order');
  }

  orderResult(orderId: string): string {
    return `${this.namespace}.results.${orderId}`;
  }

  event(stream: string, outcome: string): string {
    return `${this.namespace}.events.${stream}.${outcome}`;
  }

  /** Rings when a stream has new jobs. */
  bell(brokerStream: string): string {
    return `${this.namespace}.bell.${brokerStream}`;
  }

  /** Where a worker offers its pool a retry that its own host has failed. */
  offers(stream: string): string {
    return `${this.namespace}.offers.${stream}`;
  }

  workers(stream: string): string {
    return `${this.namespace}.workers.${stream}`;
  }

  holder(stream: string, workerId: string): string {
    return `${this.namespace}.holder.${stream}.${workerId}`;
  }

  /** Where a worker answers for its running jobs' output. */
  output(stream: string, workerId: string): string {
    return this.holder(stream, `${workerId}-output`);
  }

  get routers(): string {
    return `${this.namespace}.routers`;
  }

  router(routerId: string): string {
    return `${this.namespace}.router.${routerId}`;
  }

  rollCall(of: 'routers' | 'workers'): string {
    return `${this.namespace}.roll-call.${of}`;
  }

  /** Questions that the lead router answers. */
  ask(question: Question | '*'): string {
    return `${this.namespace}.ask.${question}`;
  }

  /** Each role has its own inboxes, so that permissions can keep one pool from reading another's jobs. */
  inbox(role: Role): string {
    return `_INBOX.${this.namespace}.${typeof role === 'string' ? role : `pool.${role.pool}`}`;
  }
}

export type Question =
  | 'status'
  | 'pool'
  | 'peers'
  | 'term'
  | 'uptime'
  | 'ends'
  | 'states'
  | 'records'
  | 'follow'
  | 'jobs'
  | 'output'
  | 'workers'
  | 'cancel'
  | 'control';

export type Role = 'router' | 'submitter' | 'operator' | 'viewer' | { pool: string };
