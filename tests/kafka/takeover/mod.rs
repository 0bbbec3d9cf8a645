//! `regent takeover` as the controller of Kafka's brokers.

mod acls;
mod clients;
mod duties;
mod endings;
mod load;
mod operating;
mod refusals;
mod regent;
mod scenario;
mod tls;

use crate::Case;

pub(crate) const CASES: &[Case] = &[
    Case {
        name: "takeover::serves_and_hands_back",
        is_quick: true,
        run: duties::serves_and_hands_back,
    },
    Case {
        name: "takeover::takes_the_clusters_setup",
        is_quick: false,
        run: duties::takes_the_clusters_setup,
    },
    Case {
        name: "takeover::reports_as_kafka_does",
        is_quick: true,
        run: operating::reports_as_kafka_does,
    },
    Case {
        name: "takeover::drains_under_a_throttle",
        is_quick: false,
        run: operating::drains_under_a_throttle,
    },
    Case { name: "takeover::is_deposed", is_quick: false, run: endings::is_deposed },
    Case {
        name: "takeover::sweeps_after_a_crash",
        is_quick: false,
        run: endings::sweeps_after_a_crash,
    },
    Case { name: "takeover::refuses", is_quick: false, run: refusals::refuses },
    Case { name: "takeover::honours_acls", is_quick: false, run: acls::honours_acls },
    Case {
        name: "takeover::leads_over_mutual_tls",
        is_quick: false,
        run: tls::leads_over_mutual_tls,
    },
    Case { name: "takeover::loses_no_record", is_quick: false, run: scenario::loses_no_record },
];
