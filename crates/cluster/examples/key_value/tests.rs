use cluster::LeaderEpoch;

use super::log::{Log, Record};

#[test]
fn a_follower_drops_exactly_what_its_leader_lacks() {
    let log = |epochs: &[i32]| {
        let record =
            |&epoch| Record { epoch: LeaderEpoch(epoch), key: String::new(), value: String::new() };
        let mut log = Log::default();
        log.append(epochs.iter().map(record));
        log
    };
    let leaders = [0, 0, 2, 2, 4];
    let leader = log(&leaders);
    for (epochs, kept) in [(&[][..], 0), (&[0, 0, 2], 3), (&[0, 0, 0], 2), (&[0, 1, 1, 3, 3], 1)] {
        let mut follower = log(epochs);
        while let Err(keep) = leader.after(follower.tip()) {
            follower.truncate(keep);
        }
        assert_eq!(follower, log(&leaders[..kept]), "{epochs:?}");
    }
}
