//! The name of the header that holds a caller's key, as the middleware and the config file take it.

use crate::Error;

/// Checks that `name` is a token of RFC 9110, and gives it in lower case.
pub(crate) fn header_name(name: &str) -> Result<String, Error> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_token) {
        // The text is not quoted: a whole header, pasted by mistake, holds a credential.
        let message =
            "key_header must be a header's name alone, such as \"x-api-key\", with no colon, space or value";
        return Err(Error::new("key_header", message));
    }
    Ok(name.to_ascii_lowercase())
}
