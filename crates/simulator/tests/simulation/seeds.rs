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
