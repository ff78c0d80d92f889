mod decoding;
mod encoding;
mod files;
mod properties;
mod schemas;
mod support;
