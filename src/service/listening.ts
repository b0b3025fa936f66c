import { hostname } from 'node:os';
import type { BrokerSettings } from '../embedded/broker.ts';
import type { Role } from '../job/names.ts';
import { readSecretFile } from '../nats/access.ts';
import type { BrokerOptions } from '../nats/options.ts';
import type { Farm } from '../rules/farm.ts';
import { addressText, isLoopback } from '../system/address.ts';
import { workCommand } from '../text/work-command.ts';
import type { Certificate } from './certificate.ts';
import { Logins } from './logins.ts';

export interface ListenOptions {
  host: string;
  data: string;
  certificate: Certificate | undefined;
  /** The file of the CA that has signed it, unless every machine trusts that already. */
  ca: string | undefined;
}

const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

/** An embedded broker that other machines can reach: its logins, its TLS, and what to run on those machines. */
export class Listening {
  /** By which the others reach this machine. */
  readonly name: string;
  private readonly options: ListenOptions;
  private readonly logins: Logins;
  private readonly ca: string | undefined;
  private urls: Record<string, string> | undefined;

  constructor(options: ListenOptions, { namespace }: Farm) {
    const { host, certificate, data, ca } = options;
    const own = isWildcard(host) ? hostname() : host;
    this.options = options;
    this.name = certificate?.nameFor(own) ?? own;
    this.logins = new Logins(data, namespace);
    this.ca = certificate && (ca ?? (certificate.isSelfSigned ? certificate.files.cert : undefined));
  }

  settingsFor(farm: Farm): BrokerSettings {
    const { host, certificate } = this.options;
    const { account, config } = this.logins.accountsFor(farm);
    const tls = certificate
      ? `tls { cert_file: ${JSON.stringify(certificate.files.cert)}, key_file: ${JSON.stringify(certificate.files.key)} }\n`
      : '';
    this.writeFiles();
    return { host, account, config: tls + config };
  }

  routersAccess(port: number): BrokerOptions {
    const { host, certificate } = this.options;
    const server = this.serverAt(certificate || !isWildcard(host) ? this.name : 'localhost', port);
    return { server, tlsca: this.ca, ...this.logins.loginOf('router') };
  }

  /** Writes each user's file, and says how to use them. It names no password, since it goes to the log. */
  nextSteps(farm: Farm, port: number, http: string): string {
    const page = new URL(http);
    if (!isLoopback(page.hostname.replace(/^\[|\]$/g, '')))
      page.host = addressText({ host: this.name, port: Number(page.port) });
    this.urls = { NATS_URL: this.serverAt(this.name, port), RENDER_URL: page.origin };
    this.writeFiles();
    const [stream = '', settings] = Object.entries(farm.streams)[0] ?? [];
    const using = (role: Role): string =>
      `  set -a; . ./${this.logins.loginOf(role).user}.env${this.ca ? '; NATS_CA=$PWD/ca.crt' : ''}`;
    return [
      `Ready. The broker is on ${this.urls.NATS_URL}, and the console on ${page.origin}`,
      `Each user's login is a file in ${this.logins.folder}. Copy only the one that a machine needs${this.ca ? ', with ca.crt' : ''}.`,
      ...(this.options.certificate
        ? []
        : ['Passwords and jobs cross the network unencrypted. --cert and --key turn on TLS.']),
      "On a render node, with its stream's file:",
      using({ pool: stream }),
      `  ${workCommand(stream, settings?.requires)}`,
      "On an artist's machine:",
      using('submitter'),
      '  render-router submit jobs.jsonl',
      'For a wrangler, who signs in to the console with the same user and password:',
      using('operator'),
      '  render-router status',
    ].join('\n');
  }

  private serverAt(host: string, port: number): string {
    return `${this.options.certificate ? 'tls' : 'nats'}://${addressText({ host, port })}`;
  }

  private writeFiles(): void {
    // A certificate's file may hold its key too.
    const certificates =
      this.ca &&
      readSecretFile('CA', this.ca)
        .toString()
        .match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g);
    if (this.urls) this.logins.writeFiles(this.urls, certificates ? `${certificates.join('\n')}\n` : undefined);
  }
}
