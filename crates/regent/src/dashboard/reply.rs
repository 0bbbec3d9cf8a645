//! What a route answers: a body that is not sent twice, or a sentence on what went wrong.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hasher};

use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

const JSON: &str = "application/json";

/// A body, with a tag that only its content decides.
#[derive(Clone, Debug)]
pub(super) struct Document {
    media_type: &'static str,
    body: Bytes,
    tag: String,
}

impl Document {
    pub(super) fn new(media_type: &'static str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        let mut hasher = DefaultHasher::new();
        hasher.write(&body);
        Self { media_type, body, tag: format!("\"{:016x}\"", hasher.finish()) }
    }

    pub(super) fn json(value: &impl Serialize) -> Result<Self, ApiError> {
        Ok(Self::new(JSON, serde_json::to_vec(value).map_err(ApiError::internal)?))
    }

    /// The body, or 304 if the `request` says that it has this one.
    pub(super) fn answer(&self, request: &HeaderMap) -> Response {
        let headers = [(ETAG, self.tag.as_str()), (CACHE_CONTROL, "no-cache")];
        // A list of tags, or one that a proxy has marked weak, still holds ours in its quotes.
        let known = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
        if known.is_some_and(|tags| tags.contains(&self.tag)) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, [(CONTENT_TYPE, self.media_type)], self.body.clone()).into_response()
    }
}

/// Goes out as `{"error": SENTENCE}`.
#[derive(Clone, Debug)]
pub(super) struct ApiError(StatusCode, String);

impl ApiError {
    pub(super) fn bad_request(why: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub(super) fn forbidden(why: impl Display) -> Self {
        Self(StatusCode::FORBIDDEN, why.to_string())
    }

    pub(super) fn not_found(why: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, why.to_string())
    }

    pub(super) fn internal(why: impl Display) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, why.to_string())
    }

    /// The same request may succeed in a moment.
    pub(super) fn unavailable(why: impl Display) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, why.to_string())
    }

    pub(super) fn still_starting() -> Self {
        Self::unavailable("the node is still starting")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = serde_json::json!({ "error": self.1 }).to_string();
        (self.0, [(CONTENT_TYPE, JSON), (CACHE_CONTROL, "no-store")], body).into_response()
    }
}
