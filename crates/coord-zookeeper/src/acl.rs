//! The access lists of new znodes, which are the ones that Kafka would give them. No I/O.

use coord_api::{Security, ZPath};
use zookeeper_client::{Acl, Acls, AuthId, AuthUser, Permission};

/// The server puts each identity of the creator in place of `auth`.
static OTHERS_MAY_READ: [Acl; 2] = [
    Acl::new_const(Permission::ALL, "auth", ""),
    Acl::new_const(Permission::READ, "world", "anyone"),
];

/// Where Kafka keeps passwords and tokens.
const SECRET: [&str; 3] = ["/config/brokers", "/config/users", "/delegation_token/tokens"];

/// Where Kafka's oldest consumers write.
const SHARED: &str = "/consumers";

pub(crate) fn of_new(path: &ZPath, security: &Security) -> Acls<'static> {
    if !security.sets_acls || path.as_str() == SHARED {
        Acls::anyone_all()
    } else if SECRET.iter().any(|secret| path.as_str().starts_with(secret)) {
        Acls::creator_all()
    } else {
        Acls::new(&OTHERS_MAY_READ)
    }
}

pub(crate) fn is_open(granted: &[Acl]) -> bool {
    Acls::anyone_all().iter().all(|open| granted.contains(open))
}

/// Whether `granted` lets the client with these `identities` do everything, and no other write.
pub(crate) fn is_own(granted: &[Acl], identities: &[AuthUser], has_login: bool) -> bool {
    // Clients that share a login may each have a certificate of their own.
    let counts =
        |acl: &&Acl| acl.permission() != Permission::READ && !(has_login && acl.scheme() == "x509");
    let is_ours = |acl: &Acl| {
        acl.permission() == Permission::ALL && identities.iter().any(|it| names(acl.auth_id(), it))
    };
    let mut writers = granted.iter().filter(counts).peekable();
    writers.peek().is_some() && writers.all(is_ours)
}

fn names(id: &AuthId, identity: &AuthUser) -> bool {
    let user = match (id.scheme(), id.id().split_once(':')) {
        // The server shows `x` for the password's hash to a client with another password.
        ("digest", Some((_, "x"))) => return false,
        ("digest", Some((user, _))) => user,
        _ => id.id(),
    };
    id.scheme() == identity.scheme() && user == identity.user()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_our_own_only_if_every_writer_is_us() {
        let all = |scheme, id| Acl::new(Permission::ALL, AuthId::new(scheme, id));
        let us = [AuthUser::new("sasl", "kafka"), AuthUser::new("x509", "CN=regent")];
        let read = Acl::new(Permission::READ, AuthId::anyone());
        for (granted, has_login, expected) in [
            (vec![all("sasl", "kafka"), all("x509", "CN=broker"), read.clone()], true, true),
            (vec![all("sasl", "kafka"), all("sasl", "other")], true, false),
            (vec![all("x509", "CN=regent"), read.clone()], false, true),
            (vec![all("x509", "CN=regent"), all("x509", "CN=broker")], false, false),
            (vec![read], true, false),
        ] {
            assert_eq!(is_own(&granted, &us, has_login), expected, "{granted:?}");
        }
    }
}
