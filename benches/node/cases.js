'use strict';
// What is timed. `callers` borrow at once from `size` resources, and run `hold` while they have one.

const yieldOnce = () => undefined;
const sleep = () => new Promise((resolve) => setTimeout(resolve, 1));
function spin() {
  const end = performance.now() + 0.01;
  while (performance.now() < end);
}

const alone = { callers: 1, size: 10 };
const crowd = (callers, size) => ({ callers, size, hold: yieldOnce });

exports.table = {
  '1 caller': alone,
  '100 callers, 10 resources': crowd(100, 10),
  '10,000 callers, 10 resources': crowd(10_000, 10),
};

exports.wide = {
  'scoped form': { ...alone, form: 'scoped' },
  singleton: { ...alone, form: 'singleton' },
  try_acquire: { ...alone, form: 'try' },
  stats: { ...alone, form: 'stats' },
  'with reset': { ...alone, hook: 'reset' },
  'with is_broken': { ...alone, hook: 'isBroken' },
  'with validate on every loan': { ...alone, hook: 'validate' },
  // A hung check holds a peer's caller for ever unless it has a timeout, which millpond always has.
  'with validate on every loan, and a timeout': { ...alone, hook: 'validate', timeout: 5000 },
  'with a timeout': { ...alone, timeout: 5000 },
  'with a signal': { ...alone, signal: new AbortController().signal },
  '100 callers, with is_broken': { ...crowd(100, 10), hook: 'isBroken' },
  '100 callers, with a timeout': { ...crowd(100, 10), timeout: 5000 },
  '100 callers, with a signal': { ...crowd(100, 10), signal: new AbortController().signal },
  '1 caller, 100 pools': { ...alone, pools: 100 },
  '2 callers, 1 resource': crowd(2, 1),
  '7 callers, 16 resources': crowd(7, 16),
  '10,000 callers, 10,000 resources': crowd(10_000, 10_000),
  '100,000 callers, 16 resources': crowd(100_000, 16),
  '64 callers, 16 resources, 10 µs holds': { callers: 64, size: 16, hold: spin },
  // Node's timers fire up to 1 ms early, so the best of short rounds would go to the luckiest.
  '64 callers, 16 resources, 1 ms holds': { callers: 64, size: 16, hold: sleep, roundsLonger: 10 },
  'generic-pool adapter, 1 caller': { ...alone, adapter: 'generic-pool' },
  'generic-pool adapter, 100 callers': { ...crowd(100, 10), adapter: 'generic-pool' },
  'knex adapter, 1 caller': { ...alone, adapter: 'knex' },
};
