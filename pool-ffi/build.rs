//! Names the shared library, and pins it in memory.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |part: &str| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    if target("VENDOR") == "apple" {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libmillpond.1.dylib");
    } else if target("FAMILY") == "unix" {
        // The pool's threads and thread-local destructors may run after `dlclose`.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmillpond.so.1,-z,nodelete");
    }
}
