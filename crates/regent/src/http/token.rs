//! The secret that HTTP can demand.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::{env, fmt};

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use subtle::ConstantTimeEq;

use crate::exit::wrong_usage;
use crate::input;

/// It is no flag's variable, as clap would show the value in `--help`.
const VARIABLE: &str = "REGENT_HTTP_TOKEN";
/// Nothing slows a guesser down, so a short one would not last.
const LENGTH: RangeInclusive<usize> = 16..=4096;

#[derive(Clone)]
pub(super) struct Token(Arc<[u8]>);

impl Token {
    /// The one in `file`, or in the environment.
    pub(super) fn find(file: Option<&Path>) -> Result<Option<Self>> {
        let (text, source) = match (file, env::var_os(VARIABLE)) {
            (None, None) => return Ok(None),
            (Some(file), None) => (input::read_text(file)?, file.display().to_string()),
            (None, Some(value)) => (value.to_string_lossy().into_owned(), VARIABLE.to_owned()),
            (Some(_), Some(_)) => {
                bail!(wrong_usage(format_args!("give --http-token-file or {VARIABLE}, not both")))
            }
        };
        let token = text.trim().as_bytes();
        ensure!(
            LENGTH.contains(&token.len()) && token.iter().all(u8::is_ascii_graphic),
            wrong_usage(format_args!(
                "the token in {source} must be {} to {} ASCII characters without spaces; make one \
                 with `openssl rand -hex 32`",
                LENGTH.start(),
                LENGTH.end()
            ))
        );
        Ok(Some(Self(token.into())))
    }

    /// Whether an `Authorization` header has it: as a bearer token, or as any user's password,
    /// which is what a browser can ask for.
    pub(super) fn is_in(&self, authorization: &str) -> bool {
        let is_it = |offered: &[u8]| bool::from(offered.ct_eq(&self.0));
        let Some((scheme, rest)) = authorization.split_once(' ') else { return false };
        if scheme.eq_ignore_ascii_case("Basic") {
            let pair = BASE64_STANDARD.decode(rest.trim()).unwrap_or_default();
            return pair.splitn(2, |&byte| byte == b':').nth(1).is_some_and(is_it);
        }
        scheme.eq_ignore_ascii_case("Bearer") && is_it(rest.trim().as_bytes())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_passes_and_it_is_never_printed() {
        let token = Token(b"se:cret"[..].into());
        let basic = |pair| format!("Basic {}", BASE64_STANDARD.encode(pair));
        for good in ["Bearer se:cret", "bearer  se:cret", &basic(":se:cret"), &basic("u:se:cret")] {
            assert!(token.is_in(good), "{good}");
        }
        let near = ["", "Bearer ", "se:cret", "Bearer se:cre", "Bearer se:crets", "Other se:cret"];
        for bad in near.into_iter().chain(["Basic se:cret", &basic("se:cret"), &basic("u:")]) {
            assert!(!token.is_in(bad), "{bad}");
        }
        assert_eq!(format!("{token:?}"), "Token(hidden)");
    }
}
