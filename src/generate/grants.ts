import { gateKey } from '../farm/gate.ts';
import { Names, type Question, type Role } from '../job/names.ts';
import type { Farm } from '../rules/farm.ts';

export interface Grant {
  publish: string[];
  subscribe: string[];
  /** Subjects on which its users talk to each other, and which the router may ask on. */
  own?: { among: string[]; asked: string[] };
}

const api = (actions: string[], streams: string[]): string[] =>
  streams.flatMap((stream) => actions.map((action) => `$JS.API.${action.replace('%', stream)}`));

/** Both forms of the ack subject: without and with a domain and an account. */
const acks = (stream: string): string[] => [`$JS.ACK.${stream}.*.*.*.*.*.*`, `$JS.ACK.*.*.${stream}.*.*.*.*.*.*`];

const GET = 'STREAM.MSG.GET.%';
const READ = ['STREAM.INFO.%', GET, 'DIRECT.GET.%'];

function router(names: Names, tiers: string[]): Grant {
  const all = [...names.systemStreams, ...tiers];
  return {
    publish: [
      `${names.namespace}.>`,
      `$KV.${names.stateBucket}.>`,
      `$KV.${names.runsBucket}.>`,
      '$JS.API.INFO',
      '$JS.API.STREAM.NAMES',
      ...api([...READ, 'STREAM.CREATE.%', 'STREAM.UPDATE.%'], all),
      ...api(READ, [names.ledger]),
      ...api(
        ['STREAM.PURGE.%'],
        [names.incoming, names.deadLetters, names.overflow, names.events, names.acks, ...tiers],
      ),
      ...api(['STREAM.MSG.DELETE.%'], [...names.systemStreams, ...tiers]),
      ...api(
        ['CONSUMER.CREATE.%.>', 'CONSUMER.INFO.%.*', 'CONSUMER.MSG.NEXT.%.*'],
        [names.incoming, names.notices, ...tiers],
      ),
      ...api(['CONSUMER.DURABLE.CREATE.%.*'], [names.notices]),
      ...api(['CONSUMER.LIST.%', 'CONSUMER.DELETE.%.*'], [names.incoming]),
      ...api(['CONSUMER.PAUSE.%.*'], tiers),
      ...acks(names.notices),
    ],
    subscribe: [
      names.routers,
      names.router('*'),
      names.rollCall('routers'),
      names.workers('*'),
      names.ask('*'),
      names.event('*', '*'),
      names.record('>'),
    ],
  };
}

function submitter(names: Names, { fields }: Farm): Grant {
  const hasMessageIds = fields.id?.from.some((source) => 'header' in source && source.header === 'nats-msg-id');
  return {
    // Without that source, a receipt reads the generated id from the stored job.
    publish: [
      names.submit,
      names.ask('pool'),
      names.ask('ends'),
      names.ask('states'),
      names.ask('follow'),
      names.ask('term'),
      names.ask('uptime'),
      ...api([GET], [`KV_${names.stateBucket}`, ...(hasMessageIds ? [] : [names.incoming])]),
    ],
    subscribe: [names.event('*', '*')],
  };
}

function operator(names: Names, tiers: string[]): Grant {
  return {
    publish: [
      names.orders,
      names.ask('*'),
      names.rollCall('workers'),
      ...tiers.map((tier) => names.bell(tier)),
      names.event('*', 'cancelled'),
      names.record('farm'),
      `$KV.${names.stateBucket}.drained`,
      `$KV.${names.stateBucket}.${gateKey('*')}`,
      `$KV.${names.runsBucket}.>`,
      '$JS.API.INFO',
      '$JS.API.STREAM.NAMES',
      ...api(READ, [...names.systemStreams, ...tiers]),
      ...api(['CONSUMER.INFO.%.*'], [names.notices, ...tiers]),
      ...api(['CONSUMER.PAUSE.%.*'], tiers),
      ...api(['STREAM.MSG.DELETE.%'], [names.incoming, names.deadLetters, ...tiers]),
      ...api(['STREAM.PURGE.%'], [names.deadLetters, names.overflow, ...tiers]),
    ],
    subscribe: [names.workers('*'), names.orderResult('*'), names.event('*', '*')],
  };
}

function viewer(names: Names, tiers: string[]): Grant {
  const questions: Question[] = ['status', 'pool', 'term', 'uptime', 'ends', 'records', 'jobs', 'output', 'workers'];
  return {
    publish: [
      ...questions.map((question) => names.ask(question)),
      names.rollCall('workers'),
      '$JS.API.INFO',
      ...api(READ, [...names.systemStreams, ...tiers]),
      ...api(['CONSUMER.INFO.%.*'], tiers),
    ],
    subscribe: [names.workers('*'), names.event('*', '*')],
  };
}

function pool(names: Names, stream: string): Grant {
  const source = names.tierStream(stream);
  return {
    publish: [
      ...api(['CONSUMER.MSG.NEXT.%.*', 'CONSUMER.INFO.%.*', GET, 'DIRECT.GET.%', 'STREAM.PURGE.%'], [source]),
      ...acks(source),
      ...api([GET], [`KV_${names.stateBucket}`]),
      `$JS.API.DIRECT.GET.KV_${names.runsBucket}.$KV.${names.runsBucket}.${stream}.*`,
      `$KV.${names.runsBucket}.${stream}.*`,
      names.failures(stream),
      names.poolRecord(stream),
      names.event(stream, '*'),
      names.workers(stream),
      names.ask('uptime'),
      names.ask('peers'),
    ],
    subscribe: [names.bell(source), names.rollCall('workers')],
    own: { among: [names.bell(source), names.offers(stream)], asked: [names.holder(stream, '*')] },
  };
}

export function grantsOf(farm: Farm, streams: string[]): { role: Role; grant: Grant }[] {
  const names = new Names(farm.namespace);
  const tiers = streams.map((stream) => names.tierStream(stream));
  return [
    { role: 'router', grant: router(names, tiers) },
    { role: 'submitter', grant: submitter(names, farm) },
    { role: 'operator', grant: operator(names, tiers) },
    { role: 'viewer', grant: viewer(names, tiers) },
    ...streams.map((stream) => ({ role: { pool: stream }, grant: pool(names, stream) })),
  ];
}
