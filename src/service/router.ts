import { hostname } from 'node:os';
import type { Broker } from '../farm/broker.ts';
import { NewerLayoutError } from '../farm/layout.ts';
import { announce, type Roster, type RouterPresence, routerRoster } from '../farm/presence.ts';
import { ConflictError } from '../farm/provision.ts';
import { repeat } from '../farm/repeat.ts';
import { type ActiveFarm, activeOf } from '../farm/revisions.ts';
import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { nuid } from '../nats/client.ts';
import { explained, PermissionError } from '../nats/errors.ts';
import type { Metrics } from '../observe/metrics.ts';
import { readStatus } from '../observe/read-status.ts';
import type { FarmStatus } from '../observe/status.ts';
import { contest } from '../route/election.ts';
import { type RoutesFile, RulesPublisher } from '../route/rules-publisher.ts';
import { Term } from '../route/term.ts';
import { withRoom } from '../route/trim.ts';
import { sleep } from '../system/async.ts';
import { Lead } from './lead.ts';

const TICK_MS = 250;
const HEALTHY_FOR_MS = 3000;
/** A lead that has not been able to read for this long lets another router try. */
const STUCK_MS = 10_000;

export interface RouterParts {
  routes: RoutesFile;
  metrics: Metrics;
  log: Log;
  cacheDirectory: string;
  /** Resolves once any edit of the file so far has been seen. */
  fileSettled(): Promise<void>;
}

/** One replica. It follows the rules on the broker, offers its own, and either leads or stands by. */
export class Router {
  readonly rules: RulesPublisher;
  private readonly id = nuid.next().slice(-12);
  private readonly parts: RouterParts;
  private readonly routers: Roster<RouterPresence>;
  private readonly present = new AbortController();
  private farm: ActiveFarm | undefined;
  private lead: Lead | undefined;
  private lastHeadAt = -Infinity;
  private lastReadingAt = 0;
  private headIsSettled = false;
  private draining = false;
  private readonly broker: Broker;
  private readonly metrics: Metrics;
  private readonly log: Log;

  constructor(broker: Broker, parts: RouterParts) {
    const { routes, metrics, log } = parts;
    this.broker = broker;
    this.metrics = metrics;
    this.log = log;
    this.parts = parts;
    this.routers = routerRoster(broker, this.present.signal);
    this.rules = new RulesPublisher(broker, this.routers, log, routes);
  }

  /** Why it cannot route now, if it cannot. A standby is ready when it could take over. */
  notReady(): string | undefined {
    if (this.draining) return 'stopping';
    if (!this.broker.connected) return 'not connected to the broker';
    if (performance.now() - this.lastHeadAt > HEALTHY_FOR_MS) return 'cannot read the rules from the broker';
    if (this.lead?.monitor.intakeTrouble) return this.lead.monitor.intakeTrouble;
    return this.lead && !this.lead.routing.reading ? 'cannot read the incoming stream' : undefined;
  }

  /** The lead's last sample. A standby has none. */
  lastSample(): FarmStatus | undefined {
    return this.lead?.monitor.lastSample();
  }

  status(): Promise<FarmStatus> {
    return this.lead?.monitor.current() ?? readStatus(this.broker);
  }

  /** Runs until `signal`, then drains. Throws only for what waiting cannot mend. */
  async run(signal: AbortSignal): Promise<void> {
    const { broker, log } = this;
    signal.addEventListener('abort', () => (this.draining = true));
    broker.on('down', () => log.warn({}, 'Lost the broker. Reconnecting.'));
    broker.on('up', () => log.info({}, 'Connected to the broker again.'));
    broker.on('refused', (error) => log.error({}, error.message));
    broker.listen(broker.names.router(this.id), this.present.signal, ({ settle }) =>
      settle ? this.settleRules() : performance.now() - this.lastReadingAt < STUCK_MS,
    );
    try {
      await this.start(signal);
      announce(broker, 'routers', broker.names.routers, this.present.signal, () => this.presence());
      await Promise.all([
        repeat(
          { what: 'apply the routes file', everyMs: TICK_MS, signal, log, broker },
          () => (this.rules.hasOffer || !this.headIsSettled) && withRoom(broker, () => this.rules.pass()),
        ),
        repeat({ what: 'read the rules', everyMs: () => (this.lead ? 2 : 1) * TICK_MS, signal, log, broker }, () =>
          this.followHead(),
        ),
      ]);
    } finally {
      await this.lead?.stop();
      this.present.abort();
    }
  }

  private async settleRules(): Promise<{ problem?: string }> {
    await this.parts.fileSettled();
    for (let tries = 0; this.rules.isEdited && !this.rules.problem && tries < 100; tries++) await sleep(20);
    return { problem: this.rules.problem };
  }

  private presence(): RouterPresence {
    return { id: this.id, host: hostname(), rules: this.rules.hash, problem: this.rules.problem?.slice(0, 2000) };
  }

  private async start(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        return await withRoom(this.broker, () => this.rules.pass());
      } catch (error) {
        const reason = explained(error);
        if ([ConflictError, PermissionError, NewerLayoutError].some((kind) => reason instanceof kind)) throw reason;
        // On a farm that has rules, the lead's alarms say what is wrong, and the file is offered again and again.
        if (failures >= 4 && (await this.broker.revisions.head().catch(() => undefined))) return;
        if (failures % 20 === 0) this.log.warn({}, `Waiting for JetStream: ${messageOf(reason)}`);
        await sleep(500, signal);
      }
    }
  }

  private async followHead(): Promise<void> {
    const [askedAt, newest] = [performance.now(), this.rules.newest];
    const head = await withRoom(this.broker, () => contest(this.broker, this.id));
    if (head?.lead?.term === this.lead?.term.id) this.lead?.term.renew(askedAt);
    this.headIsSettled = activeOf(head) !== undefined && head?.pending === undefined;
    if (!head || !activeOf(head)) return;
    const farm = (this.farm = await this.broker.revisions.active(head));
    this.lastHeadAt = performance.now();
    if (!this.lead || this.lead.routing.reading) this.lastReadingAt = performance.now();
    const term = head.lead?.router === this.id ? head.lead.term : undefined;
    this.metrics.follow(farm, this.presence(), term !== undefined);
    const { lead, broker, log, metrics, routers } = this;
    const { cacheDirectory } = this.parts;
    if (newest === this.rules.newest) this.rules.noteActive(farm.revision);
    if (term === lead?.term.id && !lead?.term.isVoid) return;
    if (lead?.term.isVoid)
      log.warn({}, "The broker's store has gone back in time, as after a restore. Going on from what it has.");
    // Even with the lead regained, another router may have come further meanwhile.
    this.lead = undefined;
    await lead?.stop();
    if (term === undefined) return log.warn({}, 'Another router has taken the lead. Standing by.');
    log.info({}, 'This router leads.');
    const parts = {
      broker,
      log,
      metrics,
      routers,
      cacheDirectory,
      term: new Term(broker, term),
      routerId: this.id,
      farm: () => this.farm ?? farm,
    };
    this.lead = new Lead(parts, lead?.term.isVoid ? undefined : lead?.routing.checkpoint());
  }
}
