//! `generated.ts`: the types of Node's options, stats and kinds of event, and the reader of stats.

use crate::text::{NOTICE, Stat, comment, each, stats};
use millpond::engine::Dialect::Node;
use millpond::tables::{EVENT_KINDS, OPTIONS, OptionKind, OptionRow, StatValue};

pub fn module() -> String {
    let kinds = each(EVENT_KINDS, "\n", |kind| format!("{}\n  | '{}'", doc(kind.doc), kind.name));
    let options = each(OPTIONS, "\n", option);
    let stats = stats(Node);
    let count = stats.len();
    let fields = each(&stats, "\n", field);
    let readers = each(stats.iter().enumerate(), "\n", reader);
    format!(
        "// {NOTICE}

export type EventKind =
{kinds};

/** The options that the engine checks. `null` is no limit. */
export interface EngineOptions {{
{options}
}}

/** Counts at one moment, and totals since the pool was made. */
export interface Stats {{
{fields}
}}

export const STAT_COUNT = {count};

/** Reads the addon's numbers. Counts are floored, so that V8 allocates no number for them. */
export function toStats(numbers: Float64Array): Stats {{
  return {{
{readers}
  }};
}}
"
    )
}

fn doc(lines: &[&str]) -> String {
    match lines {
        [_] => format!("{} */", comment("  /**", lines, Node)),
        _ => format!("  /**\n{}\n   */", comment("   *", lines, Node)),
    }
}

fn option(option: &OptionRow) -> String {
    let values = match option.kind {
        OptionKind::Text => "string",
        OptionKind::Order => "'recent' | 'fifo'",
        OptionKind::Size => "number",
        OptionKind::Limit | OptionKind::Time => "number | null",
    };
    format!("{}\n  {}?: {values} | undefined;", doc(option.doc), option.name_in(Node))
}

fn field(stat: &Stat) -> String {
    let values = if matches!(stat.zero, StatValue::Flag(_)) { "boolean" } else { "number" };
    format!("{}\n  {}: {values};", doc(stat.doc), stat.name)
}

fn reader((index, Stat { name, zero, .. }): (usize, &Stat)) -> String {
    match zero {
        StatValue::Count(_) => format!("    {name}: Math.floor(numbers[{index}]),"),
        StatValue::Flag(_) => format!("    {name}: numbers[{index}] !== 0,"),
        StatValue::Time(_) => format!("    {name}: numbers[{index}],"),
    }
}
