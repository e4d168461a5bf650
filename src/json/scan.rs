//! Finds where a JSON value ends, many bytes at a time and without reading it.

use wide::u8x16;

/// Returns the next `N` bytes, with zeros for any past the end.
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[cold]
    fn short<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut chunk = [0; N];
        chunk[..bytes.len()].copy_from_slice(bytes);
        chunk
    }
    bytes.first_chunk().copied().unwrap_or_else(|| short(bytes))
}

/// Returns the position of the first quote, backslash or control character from `at` on, or else the end.
#[inline]
pub fn plain_text_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let chunk = u8x16::from_array(padded(bytes.get(at..).unwrap_or_default()));
        let is = |byte| chunk.simd_eq(u8x16::splat(byte));
        let control = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        match (is(b'"') | is(b'\\') | control).to_bitmask() {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
}

/// Returns the position just past the value that starts at `at`. A string, array or object is checked only for being closed.
pub fn value_end(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'"' => string_end(bytes, at + 1),
        b'[' => container_end(bytes, at, *b"[]"),
        b'{' => container_end(bytes, at, *b"{}"),
        _ => {
            let word = bytes[at..].split(|byte| matches!(byte, b',' | b']' | b'}')).next()?;
            let is_number = || serde_json::from_slice::<serde_json::Number>(word).is_ok();
            (matches!(word, b"true" | b"false" | b"null") || is_number()).then_some(at + word.len())
        }
    }
}

fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text_end(bytes, at);
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

/// Finds the bracket that closes the one at `start`, 64 bytes at a time. Each mask has one bit for each byte.
fn container_end(bytes: &[u8], start: usize, [open, close]: [u8; 2]) -> Option<usize> {
    let (mut depth, mut starts_escaped, mut starts_in_string) = (0_usize, 0_u64, 0_u64);
    for at in (start..bytes.len()).step_by(64) {
        let block = padded::<64>(&bytes[at..]);
        let mask = |byte| {
            let parts = block.as_chunks().0.iter().map(|part| u8x16::from_array(*part).simd_eq(u8x16::splat(byte)));
            parts.rev().fold(0, |mask, part| mask << 16 | u64::from(part.to_bitmask()))
        };
        // A backslash escapes the next byte, which may be a backslash itself or lie in the next block.
        let mut escaped = std::mem::take(&mut starts_escaped);
        let mut backslashes = mask(b'\\') & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaped |= first << 1;
            starts_escaped = first >> 63;
            backslashes &= !(first | first << 1);
        }
        // A running XOR of the quotes is set between an opening one and its closing one.
        let quotes = mask(b'"') & !escaped;
        let in_string = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |mask, by| mask ^ mask << by) ^ starts_in_string;
        starts_in_string = (in_string >> 63).wrapping_neg();
        // Only brackets outside strings change the depth.
        let opens = mask(open);
        let mut brackets = (opens | mask(close)) & !in_string;
        while brackets != 0 {
            let offset = brackets.trailing_zeros();
            depth = if opens >> offset & 1 == 1 { depth + 1 } else { depth - 1 };
            if depth == 0 {
                return Some(at + offset as usize + 1);
            }
            brackets &= brackets - 1;
        }
    }
    None
}
