//! Fuzzes the target that `FUZZ_TARGET` names. One program serves all, so there is one to link.
//!
//! With `FUZZ_SEED_INTO` set, it only writes each target's seeds to a folder of its name in there.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, io, process};

use parser_checks::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).expect("FUZZ_TARGET should name a target; use `cargo xtask fuzz`")
});

libfuzzer_sys::fuzz_target!(
    init: if let Some(corpus) = env::var_os("FUZZ_SEED_INTO") {
        write_seeds(corpus.as_ref()).expect("the corpus should be writable");
        process::exit(0);
    },
    |data: &[u8]| TARGET.check(data)
);

fn write_seeds(corpus: &Path) -> io::Result<()> {
    for target in TARGETS {
        let folder = corpus.join(target.name);
        fs::create_dir_all(&folder)?;
        for (nth, seed) in (target.seeds)().iter().enumerate() {
            fs::write(folder.join(format!("seed-{nth}")), seed)?;
        }
    }
    Ok(())
}
