//! Our certificate, and whom we take for a broker or an admin.

use kafka_api::Access;
use wire::Transport;

use crate::facts::ClusterFacts;
use crate::{Error, Port};

#[derive(Clone, Debug, Default)]
pub(crate) struct Security {
    /// For the listeners that have TLS. The others are spoken in plaintext.
    pub(crate) transport: Transport,
    pub(crate) access: Access,
    /// Whether the znodes that this node creates are closed to other clients.
    pub(crate) sets_acls: bool,
}

impl Security {
    /// Checks our certificate for each port that needs it, and counts its name as a node's.
    pub(crate) fn checked(&self, facts: &ClusterFacts, ports: &[Port]) -> Result<Self, Error> {
        let Self { transport, mut access, .. } = self.clone();
        let names = facts.listener_names();
        let is_plaintext = !names.is_empty() && !names.iter().any(|name| facts.has_tls(name));
        if (is_plaintext || !transport.is_tls()) && access != Access::new() {
            return Err(Error::AccessWithoutTls);
        }
        for port in ports {
            if port.name_among(&names).is_some_and(|name| facts.has_tls(name))
                && let Some(own) = transport.own_name(&port.advertised().host)?
            {
                access = access.node(own);
            }
        }
        Ok(Self { transport, access, sets_acls: facts.sets_acls })
    }
}
