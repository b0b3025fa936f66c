import { type Broker, connectBroker } from '../farm/broker.ts';
import { NotAdmittedError } from '../nats/errors.ts';
import type { BrokerOptions } from '../nats/options.ts';
import { checkRoutes, farmOf } from '../config/load.ts';
import { formatProblem } from '../config/problems.ts';
import { RoutesWatcher } from '../config/watch.ts';
import { FarmError, messageOf, UnreachableError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { Metrics } from '../observe/metrics.ts';
import { Notifier } from '../observe/notifier.ts';
import { Webhook } from '../observe/webhook.ts';
import type { Farm } from '../rules/farm.ts';
import { sleep } from '../system/async.ts';
import { type HttpOptions, startHttp } from '../http/server.ts';
import { Router } from './router.ts';

export interface ServeOptions {
  broker: BrokerOptions;
  routes: { file: string; bytes: Buffer; farm: Farm };
  http: HttpOptions & { names?: string[] };
  /** Where notices of alarms are posted. */
  notify?: Webhook;
  /** Where the index of jobs is kept. */
  cacheDirectory: string;
  log: Log;
  signal: AbortSignal;
  /** Called before an edit of the file is offered to the broker. */
  beforeEdit?(farm: Farm): Promise<void> | undefined;
  /** Called once, when it can first route. */
  onReady(httpUrl: string, server: string): void;
}

async function awaitBroker({ broker, routes, signal, log }: ServeOptions): Promise<Broker | undefined> {
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      return await connectBroker({ ...broker, namespace: routes.farm.namespace }, 'router');
    } catch (error) {
      if (!(error instanceof UnreachableError) || error instanceof NotAdmittedError) throw error;
      if (failures % 120 === 0) log.warn({}, `Waiting for the broker. ${error.message}`);
      await sleep(250, signal);
    }
  }
  return undefined;
}

async function followEdits(watcher: RoutesWatcher, { rules }: Router, options: ServeOptions): Promise<void> {
  const { routes, signal, log } = options;
  for await (const edit of watcher.edits(signal)) {
    try {
      if (typeof edit === 'string') throw new FarmError(edit);
      const checked = checkRoutes(edit, routes.file);
      const farm = farmOf(checked, routes.farm.namespace);
      await options.beforeEdit?.(farm);
      rules.edited({ bytes: edit, farm });
      for (const problem of checked.problems) log.warn({}, formatProblem(problem));
    } catch (error) {
      rules.refused(messageOf(error));
    }
  }
}

/** The router with its HTTP endpoints and its routes file, until `signal`. */
export async function serve(given: ServeOptions): Promise<void> {
  const ended = new AbortController();
  const options = { ...given, signal: AbortSignal.any([given.signal, ended.signal]) };
  const { routes, signal, log } = options;
  const metrics = new Metrics(routes.farm.namespace);
  const watcher = new RoutesWatcher(routes.file, routes.bytes);
  const reload = (): void => watcher.reload();
  let router: Router | undefined;
  const notReady = (): string | undefined => (router ? router.notReady() : 'not connected to the broker');
  const http = await startHttp(
    options.http,
    { ...options.broker, namespace: routes.farm.namespace },
    {
      names: options.http.names ?? [],
      notReady,
      metrics: async () => ({ text: await metrics.text(router?.lastSample()), type: metrics.contentType }),
      status: async () => router?.status().catch(() => undefined),
    },
  );
  process.on('SIGHUP', reload);
  log.info({ http: http.url }, `The console, the API and the metrics are on ${http.url}`);
  let broker: Broker | undefined;
  try {
    broker = await awaitBroker(options);
    if (!broker) return;
    const server = `nats://${broker.nc.getServer()}`;
    router = new Router(broker, { ...options, metrics, fileSettled: () => watcher.settled() });
    const reportReady = async (): Promise<void> => {
      while (notReady() !== undefined && !signal.aborted) await sleep(10, signal);
      if (!signal.aborted) options.onReady(http.url, server);
    };
    const notifying =
      options.notify && new Notifier(broker, options.notify, log).run(signal, () => router?.lastSample()?.alarms);
    await Promise.all([notifying, router.run(signal), followEdits(watcher, router, options), reportReady()]);
  } finally {
    ended.abort();
    process.off('SIGHUP', reload);
    http.stop();
    await broker?.close();
  }
}
