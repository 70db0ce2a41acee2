#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tidegate_fuzz_checks::trace::check(input));
