"""The functions that users call. Each combines searching, checking and promoting."""
