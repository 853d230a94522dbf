//! Prints `millpond.h`. `make header` writes it to `include/`.

use millpond::engine::{Dialect, Options};
use std::path::Path;

/// These must follow the declarations of the same names, and cbindgen has no place between those
/// and the end of the include guard.
const SITE_MACROS: &str = "\
// These record the caller's file and line, for timeouts and leak reports to name.
#define millpond_acquire(pool, lease, error) \\
    millpond_acquire_at(pool, lease, __FILE__, __LINE__, error)
#define millpond_try_acquire(pool, lease, error) \\
    millpond_try_acquire_at(pool, lease, __FILE__, __LINE__, error)
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate()?.write(&mut header);
    let header = String::from_utf8(header)?;
    let has_setter = |name: &String| header.contains(&format!("millpond_config_set_{name}("));
    if let Some(name) = Options::names(Dialect::C).find(|name| !has_setter(name)) {
        return Err(format!("the option {name} has no setter").into());
    }
    let (body, guard) = header.rsplit_once("#endif").ok_or("the header has no include guard")?;
    print!("{body}{SITE_MACROS}\n#endif{guard}");
    Ok(())
}
