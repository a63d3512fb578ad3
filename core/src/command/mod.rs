//! Request lines, console words and replies.
