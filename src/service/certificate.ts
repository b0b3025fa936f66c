import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { messageOf, UsageError } from '../job/errors.ts';
import { readSecretFile } from '../nats/access.ts';
import { isLoopback } from '../system/address.ts';

export interface Certificate {
  cert: Buffer;
  key: Buffer;
  files: { cert: string; key: string };
  isSelfSigned: boolean;
  /** `host` if the certificate is for it, and otherwise the first name that it is for. */
  nameFor(host: string): string;
}

export function readCertificate(certFile: string | undefined, keyFile: string | undefined): Certificate | undefined {
  if (certFile === undefined && keyFile === undefined) return undefined;
  if (certFile === undefined || keyFile === undefined) throw new UsageError('Give --cert and --key together.');
  const [cert, key] = [readSecretFile('certificate', certFile), readSecretFile('key', keyFile)];
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new UsageError(`--cert and --key are not a certificate and its key, in PEM (${messageOf(error)}).`);
  }
  const parsed = new X509Certificate(cert);
  const names = [...(parsed.subjectAltName ?? '').matchAll(/(?:DNS|IP Address):([^,*]+)(?:,|$)/g)].map(
    ([, name]) => name,
  );
  return {
    cert,
    key,
    files: { cert: resolve(certFile), key: resolve(keyFile) },
    isSelfSigned: parsed.subject === parsed.issuer,
    nameFor: (host) =>
      (isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host))
        ? host
        : (names.find((name) => !isLoopback(name)) ?? names[0] ?? host),
  };
}
