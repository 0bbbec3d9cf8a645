//! A few seeds. `cargo xtask simulate` runs many.

use simulator::Scenario;

#[test]
fn the_first_seeds_break_no_invariant() {
    for seed in 0..30 {
        let scenario = Scenario::new(seed);
        if let Err(cause) = scenario.run() {
            panic!("{}", scenario.shrink(cause));
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 30..35 {
        let trace = Scenario::new(seed).trace();
        assert!(trace.len() > 50, "seed {seed} does next to nothing");
        assert_eq!(trace, Scenario::new(seed).trace());
        assert_ne!(trace, Scenario::new(seed + 1).trace());
    }
}

#[test]
fn each_controllers_recording_replays_to_the_very_same_outputs() {
    for seed in 35..75 {
        let steps = Scenario::new(seed).replay().unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        assert!(steps > 50, "seed {seed} records next to nothing");
    }
}
