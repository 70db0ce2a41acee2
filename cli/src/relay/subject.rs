//! NATS subjects: patterns over them, and the name of the durable consumer of each.

use std::fmt::{self, Write};
use std::str::FromStr;

/// The longest AMQP routing key, exchange or queue name, and the longest JetStream consumer name.
pub const MAX_NAME_BYTES: usize = 255;

/// Ordered from the most specific to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Word(String),
    AnyOne,
    AllTheRest,
}

/// A subject, or a pattern with `*` and `>`. Of two that match a subject, the more specific sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(Vec<Token>);

impl Pattern {
    pub fn is_literal(&self) -> bool {
        self.0.iter().all(|token| matches!(token, Token::Word(_)))
    }

    pub fn matches(&self, subject: &str) -> bool {
        let mut words = subject.split('.');
        for token in &self.0 {
            match (token, words.next()) {
                (Token::AllTheRest, Some(_)) => return true,
                (Token::AnyOne, Some(_)) => {}
                (Token::Word(expected), Some(word)) if expected == word => {}
                _ => return false,
            }
        }
        words.next().is_none()
    }

    /// Examples of what both patterns match, with `*` for a word that no pattern names.
    pub fn shared_subjects(&self, other: &Self) -> Vec<String> {
        let (short, long) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        let narrower = |(index, token)| short.0.get(index).map_or(token, |its: &Token| its.min(token));
        if self.0.iter().zip(&other.0).any(|pair| matches!(pair, (Token::Word(a), Token::Word(b)) if a != b))
        {
            return Vec::new();
        }
        let both = Self(long.0.iter().enumerate().map(narrower).cloned().collect()).to_string();
        let examples = ["*", "*.*"].map(|rest| both.replace('>', rest));
        examples.into_iter().filter(|subject| self.matches(subject) && other.matches(subject)).collect()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_NAME_BYTES {
            return Err(format!("a subject of {} bytes is too long: {MAX_NAME_BYTES} at most", text.len()));
        }
        let refuse = |why: &str| Err(format!("subject {text:?} {why}; write it like \"orders.*.paid\""));
        let mut tokens = Vec::new();
        for word in text.split('.') {
            if tokens.last() == Some(&Token::AllTheRest) {
                return refuse("goes on after `>`");
            }
            tokens.push(match word {
                "" => return refuse("has an empty part"),
                "*" => Token::AnyOne,
                ">" => Token::AllTheRest,
                "#" => return refuse("has RabbitMQ's wildcard `#`, which is `>` in NATS"),
                _ if word.contains(['*', '>']) => return refuse("has a wildcard that is not a whole part"),
                _ if word.contains(|c: char| c.is_whitespace() || c.is_control()) => {
                    return refuse("has a space or a control character");
                }
                _ => Token::Word(word.to_owned()),
            });
        }
        Ok(Self(tokens))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().map(|token| match token {
            Token::Word(word) => word.as_str(),
            Token::AnyOne => "*",
            Token::AllTheRest => ">",
        });
        out.pad(&words.collect::<Vec<_>>().join("."))
    }
}

/// The durable consumer that holds a subject's position in the log.
///
/// This is stored state: under another name, a relay would replay the log from its start. It
/// depends on the prefix and the subject alone, and must never change.
pub fn consumer_name(prefix: &str, subject: &str) -> String {
    let mut name = format!("{prefix}_");
    for byte in subject.bytes() {
        match byte {
            b'.' => name.push('_'),
            b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => name.push(char::from(byte)),
            _ => _ = write!(name, "={byte:02X}"),
        }
    }
    if name.len() > MAX_NAME_BYTES {
        // No escaped subject holds `==`, so a shortened name is never another subject's full one.
        let ending = format!("=={:016X}", fnv1a(subject));
        name.truncate(MAX_NAME_BYTES - ending.len());
        name.push_str(&ending);
    }
    name
}

/// 64-bit FNV-1a. The standard library's hashes may change between releases.
fn fnv1a(text: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0000_0100_0000_01b3;
    text.bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
}
