//! The pool's promises: through the engine on a virtual clock, and through `Pool` on real threads.

mod ageing;
mod async_tasks;
mod clocks;
mod diagnosis;
mod fairness;
mod fake;
mod fast_path;
mod hangs;
mod observers;
mod options;
mod outages;
mod overload;
mod passwords;
mod protocol;
mod scale;
mod scheduler;
mod script;
mod sim;
mod simulation;
mod simulation_breaker;
mod singleton;
mod stalls;
mod threaded;
mod threaded_stage;
mod two_step_resets;
mod two_step_threads;
