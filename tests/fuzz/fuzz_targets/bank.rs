//! A tuning bank. One that is read must be written so that it reads the same, and a build must follow it or pass over it.

#![no_main]

use gearsmith_codegen::bank::Bank;
use gearsmith_fuzz::{assert_explains, compile, save};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Bank::open(&save("spec.bank", bytes)) {
        Err(errors) => assert_explains(&errors),
        Ok(bank) => {
            let text = bank.to_string();
            assert_eq!(Bank::open(&save("again.bank", &text)).unwrap().to_string(), text);
            compile(include_str!("bank.toml"));
        }
    }
});
