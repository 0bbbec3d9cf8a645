//! Who may use more than the probes.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Router};
use cluster::Access;
use cluster::wire::{ApiKey, Identity};

use super::HttpSecurity;
use super::token::Token;
use crate::tls::Security;

#[derive(Clone, Debug)]
pub(super) struct Gate {
    pub(super) token: Option<Token>,
    pub(super) demands_certificate: bool,
}

impl Gate {
    pub(super) fn before(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check))
    }
}

impl HttpSecurity {
    /// The dashboard asks the controller with its node's certificate. So if the node has TLS, the
    /// dashboard must authenticate its users too: by the token, or else by an admin's certificate.
    pub(crate) fn protect(&self, dashboard: Router, node: &Security) -> Router {
        if self.gate.token.is_some() || !node.transport.is_tls() {
            return dashboard;
        }
        dashboard.layer(middleware::from_fn_with_state(node.access.clone(), check_admin))
    }
}

async fn check(
    State(gate): State<Gate>,
    Extension(sender): Extension<Identity>,
    request: Request,
    next: Next,
) -> Response {
    if gate.demands_certificate && !matches!(sender, Identity::Certified(_)) {
        return refusal(StatusCode::FORBIDDEN, "this needs a client certificate");
    }
    let offered = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if gate.token.is_some_and(|token| !token.is_in(offered.unwrap_or_default())) {
        // An open page asks for the token itself. The browser's own dialog would hold its request up.
        let is_from_page = request.headers().contains_key("x-requested-with");
        let basic = (!is_from_page).then_some(r#"Basic realm="Regent""#);
        let challenges = basic.into_iter().chain([r#"Bearer realm="Regent""#]);
        let why = "this needs the token; send it as a bearer token, or as any user's password";
        let challenges = AppendHeaders(challenges.map(|it| (WWW_AUTHENTICATE, it)));
        return (challenges, refusal(StatusCode::UNAUTHORIZED, why)).into_response();
    }
    next.run(request).await
}

async fn check_admin(
    State(access): State<Access>,
    Extension(sender): Extension<Identity>,
    request: Request,
    next: Next,
) -> Response {
    if sender == Identity::Unchecked || !access.allows(&sender, ApiKey::Inspect.code()) {
        let why = "this node has TLS, so its dashboard is for admins; start it with \
                   --http-token-file, or with --http-tls-ca and show an admin's certificate";
        return refusal(StatusCode::FORBIDDEN, why);
    }
    next.run(request).await
}

/// In the form of the dashboard's own failures, so that an open page can show it.
fn refusal(status: StatusCode, why: &str) -> Response {
    let body = serde_json::json!({ "error": why }).to_string();
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}
