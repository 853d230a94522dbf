//! What the engine assumes of the clocks that it is given.

use crate::fake::secs;
use millpond::engine::{Clock, SystemClock, Tick};
use std::time::{Duration, UNIX_EPOCH};

#[test]
fn the_coarse_clock_is_never_ahead_and_is_within_its_lag() {
    let is_within_lag = |_| {
        let (before, coarse, after) = (SystemClock.now(), SystemClock.coarse(), SystemClock.now());
        assert!(coarse <= after);
        before.after(coarse).unwrap() <= SystemClock.lag()
    };
    // A host can stall a virtual machine's timer for any time, so one good reading must do.
    assert!((0..1_000_000).any(is_within_lag));
}

#[test]
fn the_wall_clock_tells_the_date() {
    let wall = Duration::from_nanos(SystemClock.wall().0);
    assert!(UNIX_EPOCH.elapsed().unwrap().abs_diff(wall) < secs(3600));
}

#[test]
fn a_clock_that_only_tells_the_time_is_exact_and_never_suspended() {
    struct Stopped;
    impl Clock for Stopped {
        fn now(&self) -> Tick {
            Tick(7)
        }
    }
    assert_eq!((Stopped.coarse(), Stopped.wall(), Stopped.lag()), (Tick(7), Tick(7), secs(0)));
}
