import type { Broker } from '../farm/broker.ts';
import type { StreamInfo } from '../nats/client.ts';
import { API_ERROR } from '../nats/errors.ts';
import type { FarmStatus } from './status.ts';

/**
 * A server tells its `max_file_store` only to its system account. But a lone server checks a new stream's
 * `max_bytes` against it before anything else, so requests that can never succeed find it. Undefined on a cluster.
 */
async function probeServerLimit(broker: Broker): Promise<number | undefined> {
  const name = broker.names.incoming;
  const isTooMuch = async (bytes: number): Promise<boolean> => {
    const invalid = { name, storage: 'file', max_bytes: Math.round(bytes), duplicate_window: -1 };
    const answer = await broker.ask<{ error?: { err_code: number } }>(
      `${broker.api}.STREAM.CREATE.${name}`,
      invalid,
      2000,
    );
    if (!answer) throw new Error('The broker did not answer.');
    return answer.error?.err_code === API_ERROR.storageExceeded;
  };
  let [fits, tooMuch] = [1, 2 ** 52];
  if (broker.nc.info?.cluster || !(await isTooMuch(tooMuch))) return undefined;
  while (tooMuch / fits > 1.005 && tooMuch - fits > 1) {
    const middle = Math.sqrt(fits * tooMuch);
    if (await isTooMuch(middle)) tooMuch = middle;
    else fits = middle;
  }
  return Math.round(fits) + (await broker.jsm.getAccountInfo()).reserved_storage;
}

export async function fullestStorage(
  broker: Broker,
  serverLimit: number | undefined,
  streams: (StreamInfo | undefined)[],
): Promise<FarmStatus['storage']> {
  const account = await broker.jsm.getAccountInfo();
  const tiers = [account, ...Object.values(account.tiers ?? {}).filter((tier) => tier !== undefined)];
  const limits = [
    { what: "the broker's storage", usedBytes: account.storage, limitBytes: serverLimit ?? 0 },
    ...tiers.map(({ storage, limits: { max_storage: limit } }) => ({
      what: "the account's storage",
      usedBytes: storage,
      limitBytes: limit,
    })),
    ...streams.flatMap((info) =>
      info ? { what: info.config.name, usedBytes: info.state.bytes, limitBytes: info.config.max_bytes } : [],
    ),
  ];
  return limits
    .filter(({ limitBytes }) => limitBytes > 0)
    .toSorted((a, b) => b.usedBytes / b.limitBytes - a.usedBytes / a.limitBytes)[0];
}

/** The broker's limits on storage, as far as the lead has found them out. */
export class StorageLimits {
  /** Resolves once it has tried. */
  readonly known: Promise<unknown>;
  private readonly broker: Broker;
  private readonly tried = Promise.withResolvers<void>();
  private probed: number | undefined;
  private met: { bytes: number; until: number } | undefined;

  constructor(broker: Broker) {
    this.broker = broker;
    this.known = this.tried.promise;
  }

  get serverLimit(): number | undefined {
    return this.probed ?? (this.met && performance.now() < this.met.until ? this.met.bytes : undefined);
  }

  async probe(): Promise<void> {
    this.probed = await probeServerLimit(this.broker).finally(this.tried.resolve);
  }

  /** A cluster's servers show their limit only by refusing a write. It is believed for a while, since it may be raised. */
  async noteRefusal(): Promise<void> {
    this.met = { bytes: (await this.broker.jsm.getAccountInfo()).storage, until: performance.now() + 3_600_000 };
  }

  fullest(streams: StreamInfo[]): Promise<FarmStatus['storage']> {
    return fullestStorage(this.broker, this.serverLimit, streams);
  }
}
