// A Rust program with generics, closures and traits. It is never run.
use std::collections::{BTreeMap, HashMap};

trait HashText {
    fn hash_text(&self) -> u32;
}

impl HashText for String {
    fn hash_text(&self) -> u32 {
        self.bytes().fold(0u32, |sum, letter| sum.wrapping_mul(31) ^ u32::from(letter))
    }
}

fn main() {
    let mut words: Vec<String> = std::env::args().collect();
    let mut counts = HashMap::new();

    words.sort_by_key(|word| word.hash_text());
    for word in &words {
        *counts.entry(word.clone()).or_insert(0) += word.hash_text();
    }
    println!("{:?}", counts.into_iter().collect::<BTreeMap<_, _>>());
}
