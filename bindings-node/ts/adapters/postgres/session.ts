/**
 * Puts a session back as `connect` left it, in one round trip. DISCARD ALL would also undo what
 * `connect` did, and drop the named statements that pg remembers having prepared.
 */
import type { Client, QueryArrayResult } from 'pg';

const STATEMENTS = 'select name from pg_catalog.pg_prepared_statements where from_sql';
const TEMPORARY_TABLES = `(select pg_catalog.string_agg(oid::text, ',' order by oid)
  from pg_catalog.pg_class where relnamespace = pg_catalog.pg_my_temp_schema())`;
const ADVISORY_LOCKS = `(select pg_catalog.string_agg(key, ',' order by key)
  from (select pg_catalog.concat_ws('.', classid, objid, objsubid, mode) as key
    from pg_catalog.pg_locks
    where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid()) as locks)`;

const DOTTED_NAME = /(?<![\p{L}\d_$])[\p{L}_][\p{L}\d_$]*(?:\.[\p{L}_][\p{L}\d_$]*)+/gu;
/** Settings that SET also has other words for. */
const ALIASES = new Map([
  ['TimeZone', 'time zone'],
  ['search_path', 'set schema'],
  ['session_authorization', 'session authorization'],
  ['default_transaction_isolation', 'session characteristics'],
  ['default_transaction_read_only', 'session characteristics'],
  ['default_transaction_deferrable', 'session characteristics'],
]);

type Row = string[];

/** The rows of each statement as text, whatever type parsers the client has. */
async function run(client: Client, statements: string[]): Promise<Row[][]> {
  const types = { getTypeParser: () => (value: unknown) => String(value) };
  const result = await client.query({ text: statements.join(';'), rowMode: 'array', types });
  return [result].flat().map((each: QueryArrayResult) => each.rows);
}

/** What `connect` set up. */
interface Baseline {
  /** Names and values, roles last, since a setting may need the rights that they give up. */
  settings: Row[];
  channels: string[];
  statements: string[];
  tables: string | null;
  locks: string | null;
  /** Whether the session is the client's alone, and not one that a proxy shares. */
  isDirect: boolean;
}

/** `setUp` is the text of `connect`'s queries. */
async function readBaseline(client: Client, setUp: string): Promise<Baseline> {
  const words = setUp.toLowerCase().replaceAll('"', '');
  const candidates = [...new Set(words.match(DOTTED_NAME))].map((it) => client.escapeLiteral(it));
  const [settings, [[pid, user, role, tables, locks]], channels, statements] = await run(client, [
    `select name, setting from pg_catalog.pg_settings
       where source = 'session' and name not like 'transaction\\_%'
     union select name, pg_catalog.current_setting(name, true)
       from pg_catalog.unnest(array[${candidates}]::text[]) as name
       where pg_catalog.current_setting(name, true) is not null
       and name not in (select pg_catalog.lower(name) from pg_catalog.pg_settings)`,
    `select pg_catalog.pg_backend_pid(), session_user, pg_catalog.current_setting('role'),
       ${TEMPORARY_TABLES}, ${ADVISORY_LOCKS}`,
    'select pg_catalog.pg_listening_channels()',
    STATEMENTS,
  ]);
  // Behind a proxy, only what `connect` spoke of is surely its own.
  const isDirect = Number(pid) === (client as Client & { processID?: number }).processID;
  const isOwn = (name: string): boolean =>
    isDirect || [name.toLowerCase(), ALIASES.get(name)].some((it) => it && words.includes(it));
  const roles = [
    ['session_authorization', user],
    ['role', role],
  ];
  return {
    settings: [...settings, ...roles].filter(([name]) => isOwn(name)),
    channels: channels.flat().filter(isOwn),
    statements: statements.flat().filter(isOwn),
    tables: isOwn('temp') ? tables : null,
    locks: isOwn('advisory') ? locks : null,
    isDirect,
  };
}

/** Notes the session's state, and returns a function that restores it or resolves to false. */
export async function recordSession(
  client: Client,
  setUp: string,
): Promise<() => Promise<boolean>> {
  const { settings, channels, statements, tables, locks, isDirect } = await readBaseline(
    client,
    setUp,
  );
  const literal = (text: string): string => client.escapeLiteral(text);
  const identifier = (text: string): string => client.escapeIdentifier(text);
  const set = ([name, value]: Row): string =>
    `pg_catalog.set_config(${literal(name)}, ${literal(value)}, false)`;
  const script = [
    // First, so that a borrower's statement_timeout does not apply to the rest.
    'reset all',
    'set session authorization default',
    'reset role',
    'close all',
    'unlisten *',
    'discard sequences',
    ...channels.map((channel) => `listen ${identifier(channel)}`),
    ...(tables ? [] : ['discard temp']),
    `select ${[
      ...(locks ? [] : ['pg_catalog.pg_advisory_unlock_all()']),
      ...settings.map(set),
    ].join(', ')}`,
    // What `connect` made cannot be made again, so such a session is kept only while it has no more.
    `select ${tables ? TEMPORARY_TABLES : 'null'}, ${locks ? ADVISORY_LOCKS : 'null'}, name
       from (select) as one left join (${STATEMENTS}) as statements on true`,
  ];
  const kept = new Set(statements);

  const restore = async (): Promise<boolean> => {
    const rows = (await run(client, script)).at(-1)!;
    const names = rows.map((row) => row[2]).filter(Boolean);
    const added = names.filter((name) => !kept.has(name));
    if (added.length > 0) {
      await run(
        client,
        added.map((name) => `deallocate ${identifier(name)}`),
      );
    }
    const hasItsStatements = names.length - added.length === kept.size;
    return hasItsStatements && rows[0][0] === tables && rows[0][1] === locks;
  };
  if (!isDirect) await restore();
  return restore;
}
