//! Compiles the C half of the `c_calls` target.

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=../../include");
    cc::Build::new()
        .files(["c/choices.c", "c/core_calls.c", "c/host_calls.c"])
        .include("../../include")
        .warnings_into_errors(true)
        .compile("calls");
}
