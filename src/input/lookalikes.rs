//! Characters that a web page or a word processor puts in place of a space or a quote.

/// These break JSON. In YAML they are ordinary text.
const CURLY_QUOTES: [char; 4] = ['\u{2018}', '\u{2019}', '\u{201c}', '\u{201d}'];

/// Returns what a character is, if it looks like syntax and is none.
fn name_of(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space"),
        '\u{2000}'..='\u{200a}' | '\u{3000}' => Some("a typographic space"),
        '\u{200b}' | '\u{2060}' => Some("a zero-width space"),
        _ => CURLY_QUOTES.contains(&character).then_some("a curly quote"),
    }
}

/// Names an odd space that stands where YAML needs a plain one: at the start of some text, or after its first `:` or
/// `-`.
pub fn in_place_of_syntax(text: &str) -> Option<String> {
    let text = text.trim_start_matches([' ', '\t']);
    let after_dash = text.strip_prefix('-').map(|rest| rest.trim_start_matches(' '));
    let after_colon = text.split_once(':').map(|(_, rest)| rest);
    let suspects = [Some(text), after_dash, after_colon].into_iter().filter_map(|rest| rest?.chars().next());
    suspects.filter(|character| !CURLY_QUOTES.contains(character)).find_map(describe)
}

pub fn describe(character: char) -> Option<String> {
    Some(format!("{} (U+{:04X})", name_of(character)?, u32::from(character)))
}
