//! Writes the headers and types that follow from the core's tables of options, stats and events.
//! `make generate` runs it with `write`, and `make lint` with `check`.

mod c;
mod cpp;
mod node;
mod python;
mod text;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let writes = match env::args().nth(1).as_deref() {
        Some("write") => true,
        Some("check") => false,
        _ => return Err("usage: millpond-codegen write|check".into()),
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = [
        ("include/millpond.h", c::header(&root.join("pool-ffi"))?),
        ("include/millpond/options.hpp", cpp::options()),
        ("bindings-python/python/millpond/_generated.py", python::module()),
        ("bindings-node/ts/generated.ts", node::module()),
    ];
    let mut status = ExitCode::SUCCESS;
    for (name, text) in files {
        let path = root.join(name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if writes {
            fs::write(path, text)?;
            println!("wrote {name}");
        } else {
            eprintln!("{name} is stale; run `make generate`");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
