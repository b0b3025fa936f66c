import { isIP } from 'node:net';
import { Command, InvalidArgumentError, Option } from '@commander-js/extra-typings';
import { DEFAULT_SERVER } from '../nats/options.ts';
import type { Address } from '../system/address.ts';

export const routesOption = new Option('--routes <file>', 'the routes file').default('./routes.yaml');

function address(text: string): Address {
  const [, bracketed, plain, port] = /^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Write HOST:PORT, as in 127.0.0.1:9464.');
  return { host: bracketed ?? (plain || '127.0.0.1'), port: Number(port) };
}

/** A host, with or without a port. */
export function listenAddress(text: string): { host: string; port?: number } {
  if (isIP(text) || /^[a-z][\w.-]*$/i.test(text)) return { host: text };
  if (/^[\w.:[\]-]+:\d+$/.test(text)) return address(text);
  throw new InvalidArgumentError("Give this machine's address or name, or 0.0.0.0 for all of them.");
}

export const httpOption = (port: number) =>
  new Option('--http <host:port>', 'where the console, the API and the metrics are served')
    .argParser(address)
    .default({ host: '127.0.0.1', port }, port ? `127.0.0.1:${port}` : 'a free port');

export function localCommand(name: string, description: string) {
  return new Command(name).description(description).option('--json', 'print JSON');
}

/** The variables are read when connecting, so that help and errors never show their values. */
export function brokerCommand(name: string, description: string) {
  return localCommand(name, description)
    .optionsGroup('Broker:')
    .option('-s, --server <urls>', `NATS_URL (default: ${DEFAULT_SERVER})`)
    .option('--namespace <name>', 'RENDER_NAMESPACE (default: render)')
    .option('--context <name>', 'NATS_CONTEXT: a context of the nats CLI')
    .option('--js-domain <name>', "NATS_JS_DOMAIN: the farm's JetStream domain, from behind a leaf node")
    .option('--user <name>', 'NATS_USER')
    .option('--password <password>', 'NATS_PASSWORD')
    .option('--token <token>', 'NATS_TOKEN')
    .option('--nkey <file>', 'NATS_NKEY: a seed file')
    .option('--creds <file>', 'NATS_CREDS: a credentials file')
    .option('--tlsca <file>', 'NATS_CA: the CA to trust')
    .option('--tlscert <file>', 'NATS_CERT: the client certificate')
    .option('--tlskey <file>', 'NATS_KEY: its key')
    .option('--tlsfirst', "shake hands before the server's greeting")
    .optionsGroup('Options:');
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** Collects repeated `name<separator>value` options. */
export function pairs(
  separator: string,
): (text: string, earlier: [string, string][] | undefined) => [string, string][] {
  return (text, earlier = []) => {
    const at = text.indexOf(separator);
    if (at < 1) throw new InvalidArgumentError(`Write name${separator}value.`);
    return [...earlier, [text.slice(0, at).trim(), text.slice(at + 1).trim()]];
  };
}

export function repeated<Value>(
  parse: (text: string) => Value,
): (text: string, earlier: Value[] | undefined) => Value[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}
