//! What can be told from a statement's tokens, before it is parsed.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::Error;

/// The tokens as far as the text can be read. The parser reports the rest.
fn spanned_tokens(sql: &str) -> (Vec<TokenWithSpan>, bool) {
    let mut tokens = Vec::new();
    let is_whole = Tokenizer::new(&GenericDialect, sql).tokenize_with_location_into_buf(&mut tokens).is_ok();
    (tokens, is_whole)
}

/// Without white space, comments and semicolons.
pub fn tokens(sql: &str) -> Vec<Token> {
    let tokens = spanned_tokens(sql).0.into_iter().map(|spanned| spanned.token);
    tokens.filter(|token| !matches!(token, Token::Whitespace(_) | Token::SemiColon)).collect()
}

/// A syntax error quotes the token that it stopped at, which may be the value of a storage option.
pub fn hide_secrets(error: Error, sql: &str) -> Error {
    let tokens: Vec<_> =
        tokens(sql).iter().map(|token| token.to_string().trim_matches(['\'', '"', '`']).to_owned()).collect();
    let is_secret_key =
        |token: &String| ["secret", "password", "token", "key"].iter().any(|mark| token.to_lowercase().contains(mark));
    let after_key = (0..tokens.len())
        .filter(|at| is_secret_key(&tokens[*at]))
        .flat_map(|at| tokens[at + 1..].iter().take_while(|token| *token != ",").take(2));
    let text = error.to_string();
    if !text.contains("ParserError") {
        return error;
    }
    Error::new(
        error.kind(),
        after_key.filter(|value| value.len() > 3).fold(text, |text, value| text.replace(value, "<hidden>")),
    )
}

/// Cuts a script at its semicolons, for [`CloudFiles::sql`](crate::CloudFiles::sql). Those in strings and comments
/// do not count, and empty statements are left out.
///
/// ```
/// let script = "SELECT ';'; -- that is all;";
/// assert_eq!(datafusion_cloudfiles::split_statements(script), ["SELECT ';'"]);
/// ```
pub fn split_statements(script: &str) -> Vec<&str> {
    let (tokens, is_whole) = spanned_tokens(script);
    // Tokens know their line and column, not their offset.
    let (mut characters, mut place) = (script.char_indices(), (1, 1));
    let mut offset_of = |line: u64, column: u64| {
        while place < (line, column)
            && let Some((_, character)) = characters.next()
        {
            place = if character == '\n' { (place.0 + 1, 1) } else { (place.0, place.1 + 1) };
        }
        characters.offset()
    };
    let (mut statements, mut start, mut end) = (Vec::new(), None, 0);
    for TokenWithSpan { token, span } in tokens {
        let at = offset_of(span.start.line, span.start.column);
        end = offset_of(span.end.line, span.end.column);
        match token {
            Token::SemiColon => statements.extend(start.take().map(|start| script[start..at].trim_end())),
            Token::Whitespace(_) => {}
            _ => drop(start.get_or_insert(at)),
        }
    }
    statements.extend(start.or((!is_whole).then_some(end)).map(|start| script[start..].trim_end()));
    statements
}
