"""Reader exports and stock lists, tag localization, and reconciliation with the expected stock."""
