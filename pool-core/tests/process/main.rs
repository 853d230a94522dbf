//! Promises about the whole process: its memory, threads, signals, forks and exit. They run one after
//! another on the main thread, since any other thread would disturb what they count.

mod footprint;
mod forks;
mod probes;
mod soak;
mod threads;

fn main() {
    macro_rules! named {
        ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
    }
    let tests = named![
        // First, before there are any stacks to reuse.
        threads::a_refused_thread_is_named_and_asked_for_again,
        // Before any test leaves slots for it to reuse, which would hide their memory.
        footprint::memory_follows_use,
        threads::ten_thousand_idle_pools_share_a_few_sleeping_threads,
        threads::a_slow_listener_holds_up_one_thread,
        threads::hung_hooks_starve_no_other_pool,
        threads::a_waker_that_hangs_stops_no_other_pools_time,
        footprint::an_uncontended_loan_allocates_nothing,
        footprint::an_empty_pool_holds_no_thread,
        footprint::pool_threads_leave_signals_to_the_host,
        footprint::pools_come_and_go_without_a_trace,
        forks::a_child_leaves_alone_what_it_inherited,
        forks::a_child_closes_its_copies_and_no_other_file,
        forks::a_child_keeps_the_observers,
        forks::children_forked_from_a_busy_parent_all_work,
        forks::an_open_pool_does_not_delay_the_exit,
        soak::a_long_bad_day_loses_nothing,
    ];
    for (name, test) in tests {
        println!("test {name}");
        test();
    }
    println!("{} passed, 0 failed", tests.len());
}
