"""Path following, recoveries and the collision monitor."""
