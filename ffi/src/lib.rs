//! libkdi.
