//! The facts of the contract, built in or parsed from a descriptor.
