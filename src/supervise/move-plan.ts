import type { Bucket } from '../broker/bucket.ts';

/** Says where each waiting job up to `lastSeq` goes, in a way that any router reads the same. */
export type MovePlan = { lastSeq: number } & ({ rules: string } | { acceptedBefore: number; ttlMs: number });

const keyOf = (stream: string): string => `move.${stream}`;

/** The plan of a move that is under way, or was left half done. */
export async function readPlan(bucket: Bucket, stream: string): Promise<MovePlan | undefined> {
  return (await bucket.get<MovePlan>(keyOf(stream), 'lastSeq')).value;
}

/** Null says that the move is finished. */
export async function writePlan(bucket: Bucket, stream: string, plan: MovePlan | null): Promise<void> {
  await bucket.put(keyOf(stream), plan);
}
