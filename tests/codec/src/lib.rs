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
#[path = "../../../host/src/simd/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the codec takes only a few of them")]
mod simd;
