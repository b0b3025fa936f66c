import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { sleep } from './async.ts';
import { signalProcess } from './orphan-guard.ts';

/** A process may end at any moment, or be another user's. */
function ifReadable<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** What all the processes of one command have in common, until each gives it up. */
export interface Family {
  /** The first, which leads their session. */
  root: number;
  /** A line of their environment. */
  mark: string;
  /** A folder with the pipes of their output. */
  folder: string;
  startedAt: number;
}

/** Within this time, process ids cannot have gone all the way round. */
const IDS_LAST_MS = 1000;

/** The live processes that descend from a command, also in another group or session. Empty where there is no /proc. */
export function descendantsOf({ root, mark, folder, startedAt }: Family, known: readonly number[] = []): number[] {
  const pids = (ifReadable(() => readdirSync('/proc')) ?? [])
    .map(Number)
    .filter((pid) => pid > 1 && pid !== process.pid);
  const newest = Number(ifReadable(() => readFileSync('/proc/loadavg', 'latin1').split(' ').at(-1)));
  const isOld = (pid: number): boolean =>
    newest >= root && (pid < root || pid > newest) && performance.now() - startedAt < IDS_LAST_MS;
  const [found, parents] = [new Set<number>(), new Map<number, number>()];
  for (const pid of pids.filter((each) => !isOld(each))) {
    const stat = ifReadable(() => readFileSync(`/proc/${pid}/stat`, 'latin1')) ?? ') Z';
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (state === 'Z') continue;
    parents.set(pid, Number(parent));
    const writesThere = (fd: number): unknown =>
      ifReadable(() => readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith(`${folder}/`));
    const isMarked = (): unknown => ifReadable(() => readFileSync(`/proc/${pid}/environ`).includes(mark));
    if (Number(session) === root || known.includes(pid) || isMarked() || writesThere(1) || writesThere(2))
      found.add(pid);
  }
  // A set's loop also visits what is added to it.
  for (const ancestor of found) for (const [pid, parent] of parents) if (parent === ancestor) found.add(pid);
  return [...found];
}

/** TERM to all of them, and KILL to whatever is left after `killAfterMs`. */
export async function endFamily(family: Family, killAfterMs: number): Promise<void> {
  let members = descendantsOf(family);
  const signal = (name: NodeJS.Signals | 0): boolean =>
    [-family.root, ...members].map((pid) => signalProcess(pid, name)).includes(true);
  // Once each, since a program may take a second TERM for an order to quit at once.
  const asked = (members.length > 0 ? members : [-family.root]).map((pid) => signalProcess(pid, 'SIGTERM'));
  if (!asked.includes(true) && !signal(0)) return;
  for (
    const until = performance.now() + killAfterMs;
    signal(0) && performance.now() < until;
    members = descendantsOf(family, members)
  )
    await sleep(20);
  // One may start another as it dies.
  for (let round = 0; signal('SIGKILL') && members.length > 0 && round < 10; round++)
    members = descendantsOf(family, members);
}
