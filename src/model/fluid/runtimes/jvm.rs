//! Reads the flags that size a JVM's memory, as HotSpot does.

use crate::json::view::Container;
use crate::model::kubernetes::quantity::Quantity;
use get_size2::GetSize;

#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct JvmMemory {
    pub max_heap: Option<Quantity>,
    pub initial_heap: Option<Quantity>,
    max_direct: Option<Quantity>,
    /// Fluid's default flags are in force, and the runtime's owner has written none that affects the heap.
    pub has_fluids_flags: bool,
}

/// A JVM reads this variable before its command line, so any other flag overrides the ones in it.
pub const TOOL_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Returns whether a container has JVM flags in its own `env`. Fluid's ConfigMap gives it flags in `variable`.
pub fn sets_flags(container: &Container, variable: &str) -> bool {
    container.variables().iter().any(|set| [TOOL_OPTIONS, variable].contains(&&*set.name))
}

/// Returns whether an option has a flag that chooses or tunes the collector, or sizes a part of the heap.
pub fn tunes_the_heap(option: &str) -> bool {
    const WORDS: [&str; 7] = ["GC", "Heap", "New", "Old", "RAM", "SizePolicy", "Survivor"];
    option.split_whitespace().any(|flag| {
        ["-Xms", "-ms", "-Xmn"].iter().any(|start| flag.starts_with(start))
            || flag.starts_with("-XX:") && WORDS.iter().any(|word| flag.contains(word))
    })
}

impl JvmMemory {
    /// Reads options, each of which may hold several flags. The last flag for a size wins.
    /// A flag whose size the JVM would refuse is added to `unreadable`.
    pub fn read<'a>(options: impl Iterator<Item = &'a str>, unreadable: &mut Vec<String>) -> Self {
        let mut memory = Self::default();
        for flag in options.flat_map(str::split_whitespace) {
            let sizes: [(_, &[_]); 3] = [
                (&mut memory.max_heap, &["-Xmx", "-mx", "-XX:MaxHeapSize="]),
                (&mut memory.initial_heap, &["-Xms", "-ms", "-XX:InitialHeapSize="]),
                (&mut memory.max_direct, &["-XX:MaxDirectMemorySize="]),
            ];
            for (size, spellings) in sizes {
                let Some(value) = spellings.iter().find_map(|spelling| flag.strip_prefix(spelling)) else { continue };
                match parse_size(value) {
                    // Zero asks for the default.
                    Some(parsed) => *size = Some(parsed).filter(|parsed| *parsed > Quantity::ZERO),
                    None => unreadable.push(format!("the JVM flag {flag}")),
                }
            }
        }
        memory
    }

    /// Returns the bound on direct buffers, which is that on the heap unless a flag sets it.
    pub fn max_direct(&self) -> Option<Quantity> {
        self.max_direct.or(self.max_heap)
    }
}

/// Reads a whole number, decimal or hexadecimal, with one of the units k, m, g and t in either case.
fn parse_size(text: &str) -> Option<Quantity> {
    let text = text.to_ascii_uppercase();
    let digits = text.strip_suffix(['K', 'M', 'G', 'T']).unwrap_or(&text);
    let number = digits.strip_prefix("0X").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    Quantity::in_binary_unit(&number.to_string(), text[digits.len()..].chars().next())
}
