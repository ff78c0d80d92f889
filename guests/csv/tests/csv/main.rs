mod dialects;
mod encoding;
mod headers;
mod messages;
mod properties;
mod support;
mod values;
