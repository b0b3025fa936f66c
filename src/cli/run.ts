import { Command, CommanderError, type CommandUnknownOpts } from '@commander-js/extra-typings';
import manifest from '../../package.json' with { type: 'json' };
import { EXIT, reportFailure, warn } from './output.ts';

function handleUsageErrors(command: CommandUnknownOpts): void {
  command.exitOverride();
  // The value of a mistyped option may be a password.
  command.configureOutput({
    outputError: (text) => warn(text.replace(/(unknown option '[^=]*)=.*'/s, "$1'").trimEnd()),
  });
  command.commands.forEach(handleUsageErrors);
}

/** Runs the one of `commands` that the process's arguments name. */
export function run(commands: CommandUnknownOpts[]): void {
  // A reader such as `head` or `tee` may leave early. The command's work still has to be finished.
  for (const output of [process.stdout, process.stderr]) output.on('error', () => {});

  const program = new Command('render-router').description(manifest.description).version(manifest.version);
  for (const command of commands) program.addCommand(command);
  handleUsageErrors(program);
  const args = process.argv.slice(2);
  program.parseAsync(args, { from: 'user' }).catch((error: unknown) => {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.usage;
    else reportFailure(error, args.includes('--json'));
  });
}
