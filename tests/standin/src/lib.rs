//! A stand-in for the FrontPanel driver.
