"""The files of runs and demonstrations: writing them, and reading them back."""
