import {
  AckPolicy,
  type ConsumerConfig,
  DeliverPolicy,
  DiscardPolicy,
  RetentionPolicy,
  StorageType,
  type StreamConfig,
} from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import type { Names } from '../job/names.ts';
import { PRIORITIES } from '../job/priority.ts';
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
}

export interface ConsumerSpec {
  name: string;
  fixed: Pick<ConsumerConfig, 'ack_policy' | 'deliver_policy'>;
  managed: Partial<ConsumerConfig>;
}

export const NOTICE_CONSUMERS = { orders: 'orders', reports: 'reports' } as const;
const ADVISORY_KINDS = ['MAX_DELIVERIES', 'MSG_TERMINATED', 'MSG_NAKED'];

/** The broker also reports a termination when a message that a worker holds is deleted. */
export function isByClient(terminationReason = ''): boolean {
  return !/^(?:Message deleted by stream limits|Unacknowledged message was deleted)$/.test(terminationReason);
}

export function advisorySubjects(brokerStream: string): string[] {
  return ADVISORY_KINDS.map((kind) => `$JS.EVENT.ADVISORY.CONSUMER.${kind}.${brokerStream}.*`);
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
});

export function tierStreamSpec(names: Names, farm: Farm, name: string, settings: StreamSettings): StreamSpec {
  return {
    ...stream(farm, names.tierStream(name), names.jobs(name, '*'), RetentionPolicy.Workqueue, holdsJobs(farm)),
    consumers: PRIORITIES.map((priority) =>
      consumer(priority, {
        filter_subject: names.jobs(name, priority),
        ack_wait: nanos(settings.leaseMs),
        max_deliver: settings.attempts,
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
    stream(farm, names.ledger, names.ledgerPage('*'), Limits, {
      max_age: nanos(farm.historyMs),
      duplicate_window: nanos(1000),
    }),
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
