import type { Names } from '../job/names.ts';
import { PRIORITIES } from '../job/priority.ts';
import {
  AckPolicy,
  type ConsumerConfig,
  DeliverPolicy,
  DiscardPolicy,
  nanos,
  RetentionPolicy,
  StorageType,
  type StreamConfig,
} from '../nats/client.ts';
import type { Farm, StreamSettings } from '../rules/farm.ts';

/** What the guarantees need of a stream. Any setting that is not named here is the operator's. */
export interface StreamSpec {
  name: string;
  /** A stream of this name without this subject belongs to someone else. */
  subject: string;
  /** Added after creation, since another stream may hold them. */
  extraSubjects?: string[];
  /** Cannot change once the stream exists. */
  fixed: Pick<StreamConfig, 'retention' | 'storage'>;
  managed: Partial<StreamConfig>;
  consumers: ConsumerSpec[];
  /** Its name in routes.yaml, if it is a tier stream. */
  tier?: string;
}

export interface ConsumerSpec {
  name: string;
  fixed: Pick<ConsumerConfig, 'ack_policy' | 'deliver_policy'>;
  managed: Partial<ConsumerConfig>;
}

export const NOTICE_CONSUMERS = { orders: 'orders', reports: 'reports' } as const;
const ADVISORY_KINDS = ['MAX_DELIVERIES', 'MSG_TERMINATED', 'MSG_NAKED'];

/** The broker also reports a termination when a message that a worker holds is deleted. That has no code, only words. */
export function isByClient(terminationReason = ''): boolean {
  return !/^(?:Message deleted by stream limits|Unacknowledged message was deleted)$/.test(terminationReason);
}

export function advisorySubjects(brokerStream: string): string[] {
  return ADVISORY_KINDS.map((kind) => `$JS.EVENT.ADVISORY.CONSUMER.${kind}.${brokerStream}.*`);
}

/** Where the broker announces each ack, a plain client's too. */
export function ackSubject(brokerStream: string): string {
  return `$JS.EVENT.METRIC.CONSUMER.ACK.${brokerStream}.*`;
}

function stream(
  farm: Farm,
  name: string,
  subject: string,
  retention: RetentionPolicy,
  managed: Partial<StreamConfig>,
): StreamSpec {
  return {
    name,
    subject,
    fixed: { retention, storage: StorageType.File },
    // An age or per-subject limit, or the default discard policy, would drop messages silently.
    managed: {
      discard: DiscardPolicy.New,
      max_age: 0,
      max_msgs_per_subject: -1,
      no_ack: false,
      allow_direct: true,
      num_replicas: farm.streamReplicas,
      ...managed,
    },
    consumers: [],
  };
}

function consumer(name: string, managed: Partial<ConsumerConfig>): ConsumerSpec {
  return {
    name,
    fixed: { ack_policy: AckPolicy.Explicit, deliver_policy: DeliverPolicy.All },
    // With a limit on unacknowledged messages, those awaiting a retry would block fresh ones.
    managed: { max_ack_pending: -1, ...managed },
  };
}

const holdsJobs = (farm: Farm): Partial<StreamConfig> => ({
  duplicate_window: nanos(farm.duplicateWindowMs),
  allow_batched: true,
  allow_atomic: true,
});

export function tierStreamSpec(names: Names, farm: Farm, name: string, settings: StreamSettings): StreamSpec {
  return {
    ...stream(farm, names.tierStream(name), names.jobs(name, '*'), RetentionPolicy.Workqueue, holdsJobs(farm)),
    tier: name,
    consumers: PRIORITIES.map((priority) =>
      consumer(priority, {
        filter_subject: names.jobs(name, priority),
        ack_wait: nanos(settings.leaseMs),
        max_deliver: settings.attempts,
        sample_freq: '100',
      }),
    ),
  };
}

function systemSpecs(names: Names, farm: Farm, tierStreams: string[]): StreamSpec[] {
  const { Limits, Workqueue } = RetentionPolicy;
  const bucket = (name: string): StreamSpec =>
    stream(farm, `KV_${name}`, `$KV.${name}.>`, Limits, {
      max_msgs_per_subject: 1,
      allow_rollup_hdrs: true,
      allow_msg_ttl: true,
    });
  const patience = { ack_wait: nanos(4000), max_deliver: -1 };
  return [
    stream(farm, names.incoming, names.submit, Limits, holdsJobs(farm)),
    stream(farm, names.deadLetters, names.dead('*'), Limits, holdsJobs(farm)),
    stream(farm, names.overflow, names.overflowPart('*', '*'), Limits, { max_msgs_per_subject: 1 }),
    stream(farm, names.events, names.record('>'), Limits, {}),
    {
      // A stream needs a subject before it has any tier stream's.
      ...stream(farm, names.acks, `${names.namespace}.acks`, Limits, {}),
      extraSubjects: tierStreams.map(ackSubject),
    },
    bucket(names.stateBucket),
    bucket(names.runsBucket),
    {
      ...stream(farm, names.notices, names.notice('>'), Workqueue, {}),
      extraSubjects: tierStreams.flatMap(advisorySubjects),
      consumers: [
        consumer(NOTICE_CONSUMERS.orders, { ...patience, filter_subject: names.orders }),
        consumer(NOTICE_CONSUMERS.reports, {
          ...patience,
          filter_subjects: [names.failures('*'), '$JS.EVENT.ADVISORY.>'],
        }),
      ],
    },
  ];
}

/** Everything that a farm needs on the broker. `streams` may hold dropped ones beside the farm's own. */
export function topologyOf(names: Names, farm: Farm, streams = farm.streams): StreamSpec[] {
  const tiers = Object.entries(streams).map(([name, settings]) => tierStreamSpec(names, farm, name, settings));
  return [
    ...systemSpecs(
      names,
      farm,
      tiers.map((spec) => spec.name),
    ),
    ...tiers,
  ];
}
