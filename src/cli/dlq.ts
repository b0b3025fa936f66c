import { Command } from '@commander-js/extra-typings';
import { list } from './dlq/list.ts';
import { purge } from './dlq/purge.ts';
import { replay } from './dlq/replay.ts';
import { show } from './dlq/show.ts';

export const command = new Command('dlq').description('list, show, replay and purge dead letters');
for (const subcommand of [list, show, replay, purge]) command.addCommand(subcommand);
