//! Times the whole process `kdi export --format raw FILE -` beside the vendor's `Walk` over the same
//! bytes, and beside `cat`, which only reads and writes them. Its argument is the `kdi` command.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use kdi_peer::{Content, best_times, capture, vendor_walk};

const FILE_BYTES: usize = 200_000_000;

fn run(command: &mut Command, stdout: Stdio) {
    assert!(command.stdout(stdout).status().unwrap().success());
}

/// Runs `command | cat > /dev/null`.
fn run_into_pipe(command: &mut Command) {
    let mut writer = command.stdout(Stdio::piped()).spawn().unwrap();
    let pipe = writer.stdout.take().unwrap();
    run(Command::new("cat").stdin(pipe), Stdio::null());
    assert!(writer.wait().unwrap().success());
}

fn main() -> Result<(), Box<dyn Error>> {
    let kdi = env::args_os().nth(1).ok_or("name the kdi command")?;
    let path = env::temp_dir().join(format!("kdi-export-bench-{}", std::process::id()));
    let export = || {
        let mut command = Command::new(&kdi);
        command
            .args(["export", "--format", "raw"])
            .arg(&path)
            .arg("-");
        command
    };
    println!("Nanoseconds a frame, and how many times faster than the vendor.\n");
    println!(
        "| lanes | vendor `Walk` | export to /dev/null | `cat` to /dev/null | export to a pipe | `cat` to a pipe |"
    );
    println!("|---|---|---|---|---|---|");
    for lanes in [32, 4, 1] {
        let (bytes, frames) = capture(Content::Lanes(lanes), FILE_BYTES);
        fs::write(&path, &bytes)?;
        fs::File::open(&path)?.sync_all()?;
        let [vendor, others @ ..] = best_times(
            Duration::from_secs(5),
            [
                &mut || assert_eq!(vendor_walk(&bytes), frames),
                &mut || run(&mut export(), Stdio::null()),
                &mut || run(Command::new("cat").arg(&path), Stdio::null()),
                &mut || run_into_pipe(&mut export()),
                &mut || run_into_pipe(Command::new("cat").arg(&path)),
            ],
        );
        let nanoseconds = |seconds: f64| seconds * 1e9 / frames as f64;
        let cells = others.map(|time| format!("{:.0} ({:.1}x)", nanoseconds(time), vendor / time));
        println!(
            "| {lanes} | {:.0} | {} |",
            nanoseconds(vendor),
            cells.join(" | ")
        );
    }
    Ok(fs::remove_file(path)?)
}
