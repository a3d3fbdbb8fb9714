"""The screen emulator, on libghostty. Nothing outside this package touches the library."""
