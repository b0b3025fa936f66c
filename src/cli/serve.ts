import { resolve } from 'node:path';
import { checkRoutes, farmOf, readRoutesFile } from '../config/load.ts';
import { formatProblem } from '../config/problems.ts';
import { startEmbeddedBroker } from '../embedded/broker.ts';
import { UnreachableError, UsageError } from '../job/errors.ts';
import { Names } from '../job/names.ts';
import { withEnvironment } from '../nats/options.ts';
import { Webhook } from '../observe/webhook.ts';
import type { Farm } from '../rules/farm.ts';
import { readCertificate } from '../service/certificate.ts';
import { Listening } from '../service/listening.ts';
import { createLog } from '../service/logger.ts';
import { cacheDirectory } from '../system/cache.ts';
import { brokerCommand, httpOption, listenAddress, repeated, routesOption, wholeNumber } from './options.ts';
import { stopSignal } from './signals.ts';

function firstSteps(farm: Farm, server: string): string {
  const flags =
    (server.endsWith('//127.0.0.1:4222') ? '' : ` --server ${server}`) +
    (farm.namespace === 'render' ? '' : ` --namespace ${farm.namespace}`);
  const job = JSON.stringify({ tier: farm.tiers[0], frame: 1 }).replaceAll("'", String.raw`\u0027`);
  return [
    `Ready. Publish jobs to ${new Names(farm.namespace).submit} on ${server}. In another terminal, try:`,
    `  echo '${job}' | npx render-router submit${flags}`,
    `  npx render-router status${flags}`,
  ].join('\n');
}

export const command = brokerCommand('serve', 'run the router')
  .addOption(routesOption)
  .addOption(httpOption(9464))
  .option('--http-name <name>', 'a public DNS name by which it is reached; may be repeated', repeated(String))
  .option('--notify <url>', 'RENDER_NOTIFY_URL: where to post when an alarm fires or clears')
  .option('--cache-dir <dir>', 'where the index of jobs is kept; safe to delete (default: ~/.cache/render-router)')
  .option('--embedded', 'run a local nats-server too')
  .option(
    '--listen <address>',
    'open the embedded broker and the console to other machines, with generated logins',
    listenAddress,
  )
  .option('--cert <file>', 'a certificate for HTTPS, and with --listen for the broker too')
  .option('--key <file>', 'its key')
  .option('--port <port>', "the embedded broker's port; 0 picks a free one (default: 4222)", wholeNumber(0, 65_535))
  .option('--data <dir>', "the embedded broker's data (default: ./render-router-data)")
  .action(async (options, self) => {
    const { listen, data = 'render-router-data' } = options;
    if (options.embedded ? options.server : (options.port ?? options.data ?? listen) !== undefined) {
      throw new UsageError('Give either --server, or --embedded with its --listen, --port and --data.');
    }
    const notifyUrl = options.notify ?? process.env.RENDER_NOTIFY_URL;
    const notify = notifyUrl ? new Webhook(notifyUrl) : undefined;
    const certificate = readCertificate(options.cert, options.key);
    const log = createLog(process.stdout, options.json);
    const bytes = await readRoutesFile(options.routes);
    const checked = checkRoutes(bytes, options.routes);
    const farm = farmOf(checked, withEnvironment(options).namespace);
    for (const problem of checked.problems) log.warn({}, formatProblem(problem));

    const stopping = stopSignal();
    const brokerEnded = new AbortController();
    const listening =
      listen &&
      new Listening({ host: listen.host, data: resolve(data), certificate, ca: withEnvironment(options).tlsca }, farm);
    await using embedded =
      options.embedded &&
      (await startEmbeddedBroker(listen?.port ?? options.port ?? 4222, data, log, listening?.settingsFor(farm)));
    void embedded?.exited.then(() => brokerEnded.abort());
    // Loaded here, so that the other commands do not pay for the HTTP libraries.
    const { serve } = await import('../service/serve.ts');
    await serve({
      broker: { ...options, ...(embedded && (listening?.routersAccess(embedded.port) ?? { server: embedded.url })) },
      routes: { file: options.routes, bytes, farm },
      http: {
        ...options.http,
        ...(listen && self.getOptionValueSource('http') === 'default' && { host: listen.host }),
        tls: certificate && { cert: certificate.cert, key: certificate.key },
        names: [...(options.httpName ?? []), ...(listening ? [listening.name] : [])],
      },
      beforeEdit: (edited) => listening && embedded?.reconfigure(listening.settingsFor(edited)),
      notify,
      cacheDirectory: options.cacheDir ?? cacheDirectory(),
      log,
      signal: AbortSignal.any([stopping, brokerEnded.signal]),
      onReady: (http, server) =>
        log.info(
          { http, server },
          (embedded && listening?.nextSteps(farm, embedded.port, http)) ?? firstSteps(farm, server),
        ),
    });
    if (brokerEnded.signal.aborted) throw new UnreachableError('The embedded broker has ended.');
    log.info({}, 'Stopped.');
  });
