//! A process or an event loop that stands still while hooks are running.

use crate::fake::{HANG, OK, ms, secs};
use crate::script::{Stage, check};
use crate::sim::{Sim, task};
use millpond::{Ending, Hook, Reset};
use std::time::Duration;

/// Nothing runs for so long, and then the timer runs first.
fn stall(sim: &mut Sim, time: Duration) {
    sim.stall(time);
    sim.sleep(Duration::ZERO);
}

/// A full pool in which `hook` has just begun for one resource, and will run until it is lifted.
fn running(hook: Hook) -> Sim {
    let mut sim = Sim::with("max_size=2 create_timeout_ms=5000", &[(hook, &[OK])]);
    sim.warm(2);
    sim.sleep(ms(7300));
    sim.fake.script(hook, [HANG, OK]);
    if hook == Hook::Create {
        sim.retire_all();
    }
    let caller = sim.request(task());
    sim.release(caller, if hook == Hook::Destroy { Ending::Discard } else { Ending::Clean });
    sim.sleep(Duration::ZERO);
    sim
}

const TIMED_HOOKS: [Hook; 4] = [Hook::Create, Hook::Validate, Hook::Reset, Hook::Destroy];

#[test]
fn a_hook_is_not_charged_for_a_stall() {
    for hook in TIMED_HOOKS {
        for length in [ms(4950), ms(5001), secs(6), secs(25)] {
            let mut sim = running(hook);
            let destroyed = sim.fake.calls(Hook::Destroy);
            stall(&mut sim, length);
            sim.sleep(ms(100));
            sim.lift();
            sim.sleep(secs(10));
            check(&mut sim, &format!("event.hook_failure=0 calls.destroy={destroyed}"));
        }
    }
}

#[test]
fn after_a_stall_a_hung_hook_has_most_of_its_time_and_no_more() {
    for hook in TIMED_HOOKS {
        let mut sim = running(hook);
        stall(&mut sim, secs(20));
        sim.sleep(ms(3999));
        check(&mut sim, "stuck=0");
        sim.sleep(ms(1001));
        check(&mut sim, "stuck=1");
    }
}

#[test]
fn a_hung_hook_times_out_on_a_loop_that_keeps_stalling() {
    for hook in TIMED_HOOKS {
        let mut sim = running(hook);
        for _ in 0..6 {
            stall(&mut sim, secs(3));
        }
        check(&mut sim, "stuck=1");
    }
}

#[test]
fn finish_reset_is_run_again_if_a_stall_used_up_the_time_that_it_was_given() {
    for (reply, destroyed) in [(OK.after(ms(6100)), 0), (HANG, 1)] {
        let mut sim = Sim::with("", &[(Hook::Reset, &[OK])]);
        (sim.fake.replies, sim.keeps_deadlines) = ([(Reset::Deferred, reply)].into(), true);
        sim.scope(Ending::Clean);
        stall(&mut sim, secs(6));
        sim.sleep(secs(5));
        check(&mut sim, &format!("size={} destroyed={destroyed}", 1 - destroyed));
    }
}

#[test]
fn a_hook_gains_nothing_from_a_stall_before_it_began() {
    let mut sim = Sim::with("", &[(Hook::Reset, &[HANG])]);
    let (holder, _) = sim.acquire();
    sim.stall(secs(20));
    sim.release(holder, Ending::Clean);
    sim.sleep(secs(5));
    check(&mut sim, "stuck=1");
}
