import type { Broker } from '../farm/broker.ts';
import type { StreamInfo } from '../nats/client.ts';
import { API_ERROR } from '../nats/errors.ts';
import type { FarmStatus } from './status.ts';

/**
 * A server tells its `max_file_store` only to its system account. But a lone server checks a new stream's
 * `max_bytes` against it before anything else, so requests that can never succeed find it. Undefined on a cluster.
 */
export async function probeServerLimit(broker: Broker): Promise<number | undefined> {
  const name = broker.names.incoming;
  const isTooMuch = async (bytes: number): Promise<boolean> => {
    const invalid = { name, storage: 'file', max_bytes: Math.round(bytes), duplicate_window: -1 };
    const answer = await broker.ask<{ error?: { err_code: number } }>(`$JS.API.STREAM.CREATE.${name}`, invalid, 2000);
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
