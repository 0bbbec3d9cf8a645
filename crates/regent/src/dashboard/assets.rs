//! The page's files, which are compiled in.

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;

use super::reply::Document;

macro_rules! files {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../../web/", $name))),)+]
    };
}

const FILES: &[(&str, &str)] = files![
    "address.js",
    "api.js",
    "autopilot.css",
    "autopilot.js",
    "brokers.css",
    "brokers.js",
    "dom.js",
    "explanation.js",
    "forecast.js",
    "format.js",
    "icon.svg",
    "index.html",
    "inspector.js",
    "layout.css",
    "main.js",
    "map/keys.js",
    "map/layout.js",
    "map/paint.js",
    "map/panel.css",
    "map/panel.js",
    "map/partitions.js",
    "marks.js",
    "moves.js",
    "panels.css",
    "poll.js",
    "roster.js",
    "roving.js",
    "selection.js",
    "side.css",
    "summary.css",
    "summary.js",
    "theme.css",
    "theme.js",
    "timeline.js",
    "token.js",
];

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, content)| {
        let (path, media_type) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        let document = Document::new(media_type, content);
        let serve = move |request: HeaderMap| std::future::ready(document.answer(&request));
        routes.route(&format!("/{path}"), get(serve))
    })
}
