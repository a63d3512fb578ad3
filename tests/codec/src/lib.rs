//! The codec's sources, with the few modules that they import.

use kdi_core::{extract, frame, stream};

#[path = "../../../host/src/store/compressed"]
pub mod compressed {
    pub mod codec;
    pub mod header;
    #[cfg(test)]
    mod tests {
        pub mod streams;
    }
}
#[path = "../../../host/src/pages.rs"]
mod pages;
#[path = "../../../host/src/simd.rs"]
#[expect(dead_code, reason = "the codec takes only `prefetch`")]
mod simd;
