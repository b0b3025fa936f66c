import { printable } from '../text/text.ts';

export type Path = readonly PropertyKey[];

export interface Problem {
  severity: 'error' | 'warning';
  file: string;
  line: number;
  column: number;
  message: string;
}

/** Where in an entry a problem lies: at its key, or this many characters into its value. */
export type Within = 'key' | number;

export type Locate = (path: Path, within?: Within) => { line: number; column: number };

/** Collects what is wrong with one file. */
export class Problems {
  private readonly found: Problem[] = [];
  hasErrors = false;
  private readonly file: string;
  locate: Locate;

  constructor(file: string, locate: Locate = () => ({ line: 1, column: 1 })) {
    this.file = file;
    this.locate = locate;
  }

  add(severity: Problem['severity'], place: { line: number; column: number }, message: string): void {
    this.hasErrors ||= severity === 'error';
    this.found.push({ severity, file: this.file, ...place, message: printable(message) });
  }

  error(path: Path, message: string, within?: Within): undefined {
    this.add('error', this.locate(path, within), message);
    return undefined;
  }

  warning(path: Path, message: string, within?: Within): void {
    this.add('warning', this.locate(path, within), message);
  }

  inOrder(): Problem[] {
    return this.found.toSorted((a, b) => a.line - b.line || a.column - b.column);
  }
}

export function formatProblem({ file, line, column, severity, message }: Problem): string {
  return `${printable(file)}:${line}:${column}: ${severity}: ${message}`;
}
