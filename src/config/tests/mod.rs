//! Loads configs, and checks what they become and what is said of them.
