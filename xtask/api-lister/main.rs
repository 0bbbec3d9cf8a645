//! `api-lister list FILE.json SIBLING…` prints a library's public items, one on a line.
//!
//! With any other arguments it stands in for rustdoc, which writes JSON only under
//! `RUSTC_BOOTSTRAP`. Giving cargo that variable would have it build everything again.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use public_api::tokens::Token;
use public_api::{Builder, PublicItem};
use serde_json::Value;

/// The other auto traits come and go with the compiler, or follow from private fields.
const PROMISED_AUTO_TRAITS: [&str; 2] = ["Send", "Sync"];

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    match &args[..] {
        [verb, file, siblings @ ..] if verb == "list" => list(file, siblings),
        _ => Err(Command::new("rustdoc").env("RUSTC_BOOTSTRAP", "1").args(args).exec())
            .context("cannot run rustdoc"),
    }
}

fn list(file: &str, siblings: &[String]) -> Result<()> {
    let index = Index(fs::read_to_string(file)?.parse::<Value>()?["index"].take());
    let api = Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
    let items = api.items().filter(|item| index.is_promise(item));
    let mut lines: Vec<_> = items
        .map(|item| match index.closed_members(index.get(item.id().0)) {
            Some(members) => format!("{} {{ {} }}", spell(item, siblings), members.join(", ")),
            None => spell(item, siblings),
        })
        .collect();
    lines.dedup();
    println!("{}", lines.join("\n"));
    Ok(())
}

/// Rustdoc's items, by id.
struct Index(Value);

impl Index {
    fn get(&self, id: impl std::fmt::Display) -> &Value {
        &self.0[id.to_string()]
    }

    fn is_promise(&self, item: &PublicItem) -> bool {
        let inner = &self.get(item.id().0)["inner"];
        let of_trait = inner["impl"]["trait"]["path"].as_str().unwrap_or_default();
        if inner["impl"]["is_synthetic"] == true {
            return inner["impl"]["is_negative"] == false
                && PROMISED_AUTO_TRAITS.contains(&of_trait);
        }
        // The line of a trait's impl stands for its methods, and an inherent one's for nothing.
        let is_in_trait_impl = item
            .parent_id()
            .is_some_and(|parent| self.get(parent.0)["inner"]["impl"]["trait"].is_object());
        let is_method_of_trait = is_in_trait_impl && inner["function"].is_object();
        let is_bare_impl = item.to_string().starts_with("impl ") && of_trait.is_empty();
        !(is_method_of_trait || is_bare_impl || of_trait == "StructuralPartialEq")
    }

    /// The members that users must name in full, to match on it, build it or implement it.
    fn closed_members(&self, item: &Value) -> Option<Vec<&str>> {
        if item["attrs"].as_array()?.iter().any(|attribute| attribute == "non_exhaustive") {
            return None;
        }
        let (kind, inner) = item["inner"].as_object()?.iter().next()?;
        let (list, key) = match kind.as_str() {
            "enum" => (inner, "variants"),
            "struct" => (&inner["kind"]["plain"], "fields"),
            "variant" => (&inner["kind"]["struct"], "fields"),
            "trait" => (inner, "items"),
            _ => return None,
        };
        if list["has_stripped_fields"] == true {
            return None;
        }
        let members = list[key].as_array()?.iter().map(|id| self.get(id));
        let needed = members.filter(|member| member["inner"]["function"]["has_body"] != true);
        let mut names: Vec<_> = needed.filter_map(|member| member["name"].as_str()).collect();
        names.sort_unstable();
        Some(names)
    }
}

/// Leaves out the modules of a sibling's type, as rustdoc gives the private one that defines it.
fn spell(item: &PublicItem, siblings: &[String]) -> String {
    let mut line = String::new();
    let mut tokens = item.tokens().peekable();
    while let Some(token) = tokens.next() {
        let is_sibling = siblings.iter().any(|it| it == token.text()) && !line.ends_with("::");
        line += token.text();
        if is_sibling && tokens.next_if(|next| next.text() == "::").is_some() {
            line += "::";
            while tokens.next_if(|next| matches!(next, Token::Identifier(_))).is_some() {
                tokens.next();
            }
        }
    }
    line
}
