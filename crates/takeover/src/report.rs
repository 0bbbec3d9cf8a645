use std::fmt;

use controller_core::words::counted;
use replica_fsm::BrokerId;

use crate::Blocker;

/// What a [check](crate::Takeover::check) found. It prints as a few lines for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The registered brokers.
    pub brokers: Vec<BrokerId>,
    /// The node that holds `/controller`.
    pub controller: Option<BrokerId>,
    /// How many partitions there are.
    pub partitions: usize,
    /// The names of the brokers' listeners.
    pub listeners: Vec<String>,
    /// The settings that a takeover would take from the brokers, with their values.
    pub settings: Vec<(&'static str, String)>,
    /// The ids of earlier takeovers that brokers have assigned replicas to, each with how many.
    pub stranded: Vec<(BrokerId, usize)>,
    /// Why it would be refused. It is safe if there is nothing here.
    pub blockers: Vec<Blocker>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // What brokers say of themselves must not act on a terminal.
        let mut line = |text: String| writeln!(f, "{}", text.replace(char::is_control, " "));
        line(format!("Brokers:    {}", listed(&self.brokers)))?;
        line(format!("Controller: {}", listed(self.controller.as_slice())))?;
        line(format!("Partitions: {}", self.partitions))?;
        line(format!("Listeners:  {}", listed(&self.listeners)))?;
        for (name, value) in &self.settings {
            line(format!("Setting:    {name}={value}"))?;
        }
        for &(id, count) in &self.stranded {
            line(format!(
                "Warning:    id {id} is an earlier takeover's, holds no records, and is assigned {}; \
                 taking over moves them to brokers",
                counted(count, "replica")
            ))?;
        }
        if self.blockers.is_empty() {
            return line("Takeover is safe.".to_owned());
        }
        line("Takeover is not safe:".to_owned())?;
        self.blockers.iter().try_for_each(|blocker| line(format!("- {blocker}")))
    }
}

fn listed(items: &[impl ToString]) -> String {
    if items.is_empty() {
        return "none".to_owned();
    }
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
