use std::collections::BTreeSet;

use wire::BindError;
use znodes::Endpoint;

use crate::Error;

/// Where this node stands in for one of the brokers' listeners. It needs one for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The listener's name. It may be left out if the brokers have only one.
    pub name: Option<String>,
    /// Where to listen.
    pub listen: Endpoint,
    /// Where brokers and clients reach it, if not there.
    pub advertise: Option<Endpoint>,
}

impl Port {
    /// A port for the brokers' only listener.
    pub fn new(listen: Endpoint) -> Self {
        Self { name: None, listen, advertise: None }
    }

    /// The one among the brokers' listener `names` that it stands in for.
    pub(crate) fn name_among<'a>(&self, names: &'a BTreeSet<String>) -> Option<&'a String> {
        match &self.name {
            Some(own) => names.iter().find(|name| name.eq_ignore_ascii_case(own)),
            None => names.first().filter(|_| names.len() == 1),
        }
    }

    pub(crate) fn advertised(&self) -> &Endpoint {
        self.advertise.as_ref().unwrap_or(&self.listen)
    }

    pub(crate) fn socket_address(&self) -> (&str, u16) {
        (&self.listen.host, self.listen.port)
    }

    pub(crate) fn bind_error(&self, cause: BindError) -> Error {
        let address = self.listen.clone();
        match cause {
            BindError::Io(cause) => Error::Listen { address, cause },
            BindError::Exposed => Error::Exposed(address),
        }
    }
}
