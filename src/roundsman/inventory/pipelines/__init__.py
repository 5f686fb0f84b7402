"""The complete job of each inventory command."""
