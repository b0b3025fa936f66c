import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { FarmError, messageOf } from '../job/errors.ts';
import type { ConsumerConfig, ConsumerInfo, StreamConfig } from '../nats/client.ts';
import { API_ERROR, explained, ifPresent, isApiError, PermissionError } from '../nats/errors.ts';
import { leaderInfo, streamInfo } from '../nats/stored.ts';
import type { Broker } from './broker.ts';
import { pauseOf, readGate } from './gate.ts';
import type { ConsumerSpec, StreamSpec } from './topology.ts';

/** `plan` changes nothing; `create` adds what is missing; `repair` also mends the managed settings. */
export type Mode = 'plan' | 'create' | 'repair';

export interface Difference {
  stream: string;
  kind: 'missing' | 'setting' | 'conflict' | 'failed';
  message: string;
}

/** Mended drift is reported for this long, since jobs may have been lost before it was mended. */
export const DRIFT_REPORTED_MS = 5 * 60_000;

const NANOSECOND_SETTINGS = new Set(['ack_wait', 'max_age', 'duplicate_window']);

/** Waiting does not help with these. Each has what does. */
const LASTING_API_ERRORS = new Map<number, string>([
  [API_ERROR.replicasNeedCluster, ' Lower stream_replicas, or run a cluster.'],
  [API_ERROR.noLimitsForTier, ' Set stream_replicas to a number for which the account has a tier, such as 3 for R3.'],
  [
    API_ERROR.maxBytesRequired,
    " Turn off max_bytes_required for the account: its max_file still limits the farm's size.",
  ],
  [API_ERROR.tooManyStreams, " Raise the account's max_streams: a farm needs eight, and one for each of its own."],
  [
    API_ERROR.tooManyConsumers,
    " Raise the account's max_consumers: a farm needs three on each stream, and one more for each router.",
  ],
  [API_ERROR.storageExceeded, " Raise the server's max_file_store, or the account's max_file."],
  [API_ERROR.notEnabledForAccount, ' Enable jetstream for the account.'],
  [API_ERROR.invalidStreamConfig, ''],
  [API_ERROR.consumersOverlap, ''],
  [API_ERROR.subjectsOverlap, ''],
]);

function differences(actual: object, wanted: object): string[] {
  const have = new Map<string, unknown>(Object.entries(actual));
  const show = (key: string, value: unknown): string =>
    NANOSECOND_SETTINGS.has(key) ? `${Number(value ?? 0) / 1e9}s` : JSON.stringify(value ?? false);
  return Object.entries(wanted)
    .filter(([key, value]) => !isDeepStrictEqual(have.get(key) ?? false, value))
    .map(([key, value]) => `${key} ${show(key, have.get(key))} → ${show(key, value)}`);
}

/** `change` has a filter. The two ways to give one exclude each other, so the old one is cleared. */
export function updateConsumer(
  { jsm }: Broker,
  { stream_name: stream, name }: ConsumerInfo,
  change: Partial<ConsumerConfig>,
): Promise<ConsumerInfo> {
  return jsm.consumers.update(stream, name, { filter_subject: undefined, filter_subjects: undefined, ...change });
}

class StreamProvisioner {
  readonly found: Difference[] = [];
  private readonly broker: Broker;
  private readonly spec: StreamSpec;
  private readonly mode: Mode;

  constructor(broker: Broker, spec: StreamSpec, mode: Mode) {
    this.broker = broker;
    this.spec = spec;
    this.mode = mode;
  }

  async run(): Promise<void> {
    const config = (await streamInfo(this.broker, this.spec.name))?.config ?? (await this.create());
    if (!config || !this.isOurs(config)) return;
    await Promise.all(this.spec.consumers.map((consumer) => this.ensureConsumer(consumer)));
    await this.mend(config);
  }

  note(kind: Difference['kind'], message: string): undefined {
    this.found.push({ stream: this.spec.name, kind, message });
    return undefined;
  }

  private async create(): Promise<StreamConfig | undefined> {
    const { name, subject, fixed, managed } = this.spec;
    const { streams } = this.broker.jsm;
    const others = (await streams.names(subject).next()).filter((other) => other !== name);
    if (others.length > 0) {
      const mend = 'Take the subject off that stream, or choose another namespace.';
      return this.note(
        'conflict',
        `${name} needs the subject ${subject}, which the stream ${others.join(', ')} holds. ${mend}`,
      );
    }
    this.note('missing', `the stream ${name} was missing`);
    if (this.mode === 'plan') return undefined;
    try {
      return (await streams.add({ name, subjects: [subject], ...fixed, ...managed })).config;
    } catch (error) {
      if (!isApiError(error, API_ERROR.streamNameInUse)) throw error;
      return (await leaderInfo(this.broker, name)).config;
    }
  }

  private isOurs(config: StreamConfig): boolean {
    const { name, subject, fixed } = this.spec;
    const prefix = subject.replace(/[*>].*/, '');
    const foreign = !config.subjects?.some((held) => held.startsWith(prefix));
    const wrong = foreign ? differences(config, { subjects: [subject] }) : differences(config, fixed);
    if (wrong.length === 0) return true;
    const mend = 'Move its messages away and delete it, or choose another name or namespace.';
    this.note(
      'conflict',
      `A stream ${name} exists that the router cannot use: it would need ${wrong.join(', ')}. ${mend}`,
    );
    return false;
  }

  private async mend(config: StreamConfig): Promise<void> {
    const { name, subject, extraSubjects = [], managed } = this.spec;
    const covered = config.subjects.includes(subject.replace(/\*$/, '>'));
    const absent = [...(covered ? [] : [subject]), ...extraSubjects].filter(
      (wanted) => !config.subjects.includes(wanted),
    );
    const wrong = differences(config, managed);
    if (wrong.length > 0) this.note('setting', `${name}: ${wrong.join(', ')}`);
    const mended = this.mode === 'repair' && wrong.length > 0 ? managed : undefined;
    // A new stream's first acks and advisories must be captured too.
    if (this.mode === 'plan' || (!mended && absent.length === 0)) return;
    await this.broker.jsm.streams.update(name, { ...mended, subjects: [...config.subjects, ...absent] });
  }

  private async ensureConsumer({ name, fixed, managed }: ConsumerSpec): Promise<void> {
    const { consumers } = this.broker.jsm;
    const stream = this.spec.name;
    const info = await ifPresent(consumers.info(stream, name));
    if (!info) {
      this.note('missing', `the consumer ${name} of ${stream} was missing`);
      if (this.mode === 'plan') return;
      const until = this.spec.tier === undefined ? undefined : pauseOf(await readGate(this.broker, this.spec.tier));
      const pause = until && { pause_until: until.toISOString() };
      await consumers.add(stream, { durable_name: name, max_waiting: 10_000, ...fixed, ...managed, ...pause });
      return;
    }
    const unchangeable = differences(info.config, { ...fixed, deliver_subject: false });
    if (unchangeable.length > 0) {
      this.note(
        'conflict',
        `The consumer ${name} of ${stream} would need ${unchangeable.join(', ')}. Delete it: its jobs stay.`,
      );
      return;
    }
    const wrong = differences(info.config, managed);
    const mended =
      wrong.length > 0 && this.mode === 'repair' ? await updateConsumer(this.broker, info, managed) : undefined;
    // The broker puts its own limit in the place of none, and that is no drift.
    const isTheBrokers = mended && isDeepStrictEqual(differences(mended.config, managed), wrong);
    if (wrong.length > 0 && !isTheBrokers) this.note('setting', `${stream}, consumer ${name}: ${wrong.join(', ')}`);
  }
}

/** Compares the broker with `specs`, and acts as `mode` allows. Never deletes. Safe to run from many processes. */
export async function provision(broker: Broker, specs: StreamSpec[], mode: Mode): Promise<Difference[]> {
  const found = await pMap(
    specs,
    async (spec) => {
      const provisioner = new StreamProvisioner(broker, spec, mode);
      await provisioner.run().catch((error: unknown) => {
        const reason = explained(error);
        if (reason instanceof PermissionError) throw reason;
        const mend = LASTING_API_ERRORS.entries().find(([code]) => isApiError(error, code))?.[1];
        provisioner.note(
          mend === undefined ? 'failed' : 'conflict',
          `Cannot set up ${spec.name}: ${messageOf(reason).replace(/\.?$/, '.')}${mend ?? ''}`,
        );
      });
      return provisioner.found;
    },
    { concurrency: 8 },
  );
  return found.flat();
}

export class ConflictError extends FarmError {}

/** Throws a `ConflictError` where only an operator can help. */
export async function provisionOrFail(broker: Broker, specs: StreamSpec[], mode: Mode): Promise<void> {
  const found = await provision(broker, specs, mode);
  const conflicts = found.filter(({ kind }) => kind === 'conflict');
  if (conflicts.length > 0)
    throw new ConflictError(
      conflicts
        .slice(0, 5)
        .map(({ message }) => message)
        .join('\n'),
    );
  const failure = found.find(({ kind }) => kind === 'failed');
  if (failure) throw new Error(failure.message);
}
