//! Keeps other web sites from using a visitor's browser, and the token that it may remember.
//!
//! A site can point its own name at this machine, and a browser then lets it read the answers. So
//! `Host` must be a name that the operator chose, or an address, which nobody can point elsewhere.
//! A site can also send requests whose answers it never sees, which `Origin` and `Sec-Fetch-Site`
//! give away.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cluster::Endpoint;

use super::reply::ApiError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// A host's name, without scheme or port.
#[derive(Clone, Debug)]
pub(crate) struct HostName(String);

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '.' | '-' | '_');
        if text.is_empty() || !text.chars().all(is_plain) {
            return Err("write a name alone, such as regent.example.com, with no scheme or port");
        }
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Guard {
    /// The hosts that the process listens on or advertises.
    own: Arc<[HostName]>,
    /// These count as an `Origin` too, since a proxy may rewrite `Host`.
    allowed: Arc<[HostName]>,
}

impl Guard {
    pub(crate) fn new<'a>(
        own: impl IntoIterator<Item = &'a Endpoint>,
        allowed: &[HostName],
    ) -> Self {
        let own = own.into_iter().map(|endpoint| endpoint.host.as_str()).chain(["localhost"]);
        Self { own: own.map(|host| HostName(host.to_owned())).collect(), allowed: allowed.into() }
    }

    fn admit(&self, path: &str, headers: &HeaderMap) -> Result<(), ApiError> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or(""));
        let host = header(HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
        let host = host.ok_or_else(|| ApiError::bad_request("the request names no valid Host"))?;
        let name = host.host();
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if !(is_address || holds(&self.own, name) || holds(&self.allowed, name)) {
            return Err(ApiError::forbidden(format_args!(
                "the dashboard does not answer to the name {name}; use an IP address, or start \
                 regent with --http-allow-host {name}"
            )));
        }

        // Another port of an allowed host may be another site, unless the browser knows better.
        let is_proxy = |origin: &Authority| {
            holds(&self.allowed, origin.host())
                && (origin.port().is_none() || header("sec-fetch-site") == Some("same-origin"))
        };
        let is_own = |origin: &str| {
            let origin = origin.parse::<Uri>().ok().filter(|it| it.scheme().is_some());
            let origin = origin.as_ref().and_then(Uri::authority);
            origin.is_some_and(|origin| *origin == host || is_proxy(origin))
        };
        // A link from elsewhere may lead to the page, which is all that it can do.
        let is_from_elsewhere =
            matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        if !header(ORIGIN.as_str()).is_none_or(is_own) || (is_from_elsewhere && path != "/") {
            return Err(ApiError::forbidden(
                "the request comes from another site; if that is a proxy for the dashboard, name \
                 it with --http-allow-host",
            ));
        }
        Ok(())
    }
}

fn holds(names: &[HostName], name: &str) -> bool {
    names.iter().any(|known| known.0.eq_ignore_ascii_case(name))
}

pub(super) async fn check(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let response = match guard.admit(request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, response).into_response()
}
