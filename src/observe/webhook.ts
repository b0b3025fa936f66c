import { unescape } from 'node:querystring';
import { UsageError } from '../job/errors.ts';

const ANSWERS_WITHIN_MS = 10_000;

/** It has read the notice, and will never take it. */
const REFUSALS = new Set([400, 413, 422]);

/** Where notices go. Its URL is a secret, so no error repeats any of it. */
export class Webhook {
  readonly #url: URL;
  readonly #headers: Record<string, string> = { 'Content-Type': 'application/json' };

  constructor(text: string) {
    const url = URL.parse(text.trim());
    if (!url || !/^https?:$/.test(url.protocol)) throw new UsageError('--notify takes an http:// or https:// URL.');
    const login = unescape(`${url.username}:${url.password}`);
    if (url.username) this.#headers.Authorization = `Basic ${Buffer.from(login).toString('base64')}`;
    [url.username, url.password, this.#url] = ['', '', url];
  }

  /** False when it is refused for good. Throws when it is worth another try. */
  async post(notice: object, signal: AbortSignal): Promise<boolean> {
    const response = await fetch(this.#url, {
      method: 'POST',
      headers: this.#headers,
      body: JSON.stringify(notice),
      redirect: 'manual',
      signal: AbortSignal.any([signal, AbortSignal.timeout(ANSWERS_WITHIN_MS)]),
    }).catch((error: Error & { cause?: { code?: string } }) => {
      throw new Error(`the receiver cannot be reached (${error.cause?.code ?? error.name}).`);
    });
    await response.body?.cancel();
    if (response.ok || REFUSALS.has(response.status)) return response.ok;
    throw new Error(`the receiver answers ${response.status}.`);
  }
}
