//! Repeatable stand-ins for random choices.

/// Bits that look random, from the SplitMix64 mixing steps.
#[inline]
pub(crate) fn mix(seed: u64) -> u64 {
    let mut bits = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// A number below `bound` that looks random. The same seed gives the same number, which keeps simulations
/// repeatable.
#[inline]
pub(crate) fn scatter(seed: u64, bound: u64) -> u64 {
    ((u128::from(mix(seed)) * u128::from(bound)) >> 64) as u64
}
