import type { Connection } from './connection.ts';
import { API_ERROR } from './errors.ts';

const CHECK_EVERY_MS = 2000;
const FAILURES_TOLERATED = 2;

/** A server that is cut off from its cluster keeps its clients, and can do nothing for them. This moves on from one. */
export function leaveIsolatedServers({ nc, api }: Connection, readableStream: string): void {
  let failures = 0;
  const check = async (): Promise<void> => {
    if (nc.isClosed()) return clearInterval(timer);
    const reachesLeader = await nc
      .request(`${api}.STREAM.MSG.GET.${readableStream}`, '{"last_by_subj":"-"}', { timeout: 1500 })
      .then(
        (answer) => answer.json<{ error?: { err_code: number } }>().error?.err_code !== API_ERROR.unavailable,
        () => false,
      );
    failures = reachesLeader ? 0 : failures + 1;
    if (failures <= FAILURES_TOLERATED) return;
    failures = 0;
    // It fails only on a connection that has been closed.
    await nc.reconnect().catch(() => {});
  };
  const timer = setInterval(() => void check(), CHECK_EVERY_MS).unref();
}
