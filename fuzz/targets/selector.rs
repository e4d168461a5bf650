#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| penstock::fuzzing::selector(input));
