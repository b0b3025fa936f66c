import { readFile } from 'node:fs/promises';

/** The build puts the page beside the bundle. */
export const PAGE_FILES = [
  { path: '/', file: 'index.html', type: 'text/html; charset=utf-8' },
  { path: '/runbook', file: 'runbook.html', type: 'text/html; charset=utf-8' },
  { path: '/page.css', file: 'page.css', type: 'text/css; charset=utf-8' },
  { path: '/page.js', file: 'page.js', type: 'text/javascript; charset=utf-8' },
].map(({ path, file, type }) => ({
  path,
  type,
  read: () => readFile(`${import.meta.dirname}/page/${file}`, 'utf8'),
}));
